#include "tui/screen/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <system_error>

#include "base/error.h"

namespace assay::tui {
namespace {

// The alternate screen, no cursor, no wrapping at the margin, and marks around what is pasted.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
constexpr std::string_view kLeave = "\x1b[?2026l\x1b[0m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";

constexpr std::array kNoticed{SIGWINCH, SIGTSTP, SIGCONT};
constexpr std::array kFatal{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGQUIT};

// A shell sends no signal when it brings a running job to the foreground.
constexpr int kBackgroundMilliseconds = 250;

// A signal handler can reach nothing but a static.
struct {
  std::atomic<int> wake_writer = -1;
  std::atomic<bool> taken = false;
  std::atomic<bool> finished = false;
  termios modes{};
  std::array<struct sigaction, NSIG> actions{};
  std::terminate_handler terminate = nullptr;
} found;

void write_all(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(written);
    } else if (written < 0 && errno == EAGAIN) {
      pollfd output{STDOUT_FILENO, POLLOUT, 0};
      poll(&output, 1, -1);
    } else if (written == 0 || errno != EINTR) {
      return;
    }
  }
}

bool in_background() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

void take() {
  if (found.finished || (!found.taken && tcgetattr(STDIN_FILENO, &found.modes) != 0)) return;
  termios modes = found.modes;
  modes.c_lflag &= ~(ICANON | ECHO | IEXTEN);
  modes.c_iflag &= ~(IXON | ICRNL);
  modes.c_cc[VINTR] = _POSIX_VDISABLE;
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  found.taken = true;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  write_all(kEnter);
}

void give_back() {
  if (!found.taken.exchange(false) || in_background()) return;
  write_all(kLeave);
  tcsetattr(STDIN_FILENO, TCSANOW, &found.modes);
  tcflush(STDIN_FILENO, TCIFLUSH);  // Keys that were meant for us must not reach the shell.
}

// Sends the signal's number, or 0 for a plain wake. A full pipe wakes its reader anyway.
void notify(int signal) {
  const int error = errno;
  const auto byte = static_cast<char>(signal);
  [[maybe_unused]] const ssize_t written = ::write(found.wake_writer, &byte, 1);
  errno = error;
}

void pass_on_fatal(int signal) {
  restore_terminal();
  sigaction(signal, &found.actions[signal], nullptr);
  raise(signal);
}

void handle(int signal, void (*handler)(int)) {
  sigaction(signal, nullptr, &found.actions[signal]);
  if (found.actions[signal].sa_handler == SIG_IGN) return;
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  sigaction(signal, &action, nullptr);
}

// Returns when the process is continued.
void suspend() {
  give_back();
  sigaction(SIGTSTP, &found.actions[SIGTSTP], nullptr);
  raise(SIGTSTP);
  handle(SIGTSTP, notify);
}

}  // namespace

bool has_terminal() {
  const char* name = std::getenv("TERM");
  const std::string_view kind = name != nullptr ? name : "";
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 && !kind.empty() && kind != "dumb" && !in_background();
}

void restore_terminal() {
  found.finished = true;
  give_back();
}

Terminal::Terminal() {
  ensure(found.wake_writer < 0, "there is one Terminal at a time");
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::system_error(errno, std::generic_category(), "Cannot open the dashboard");
  for (const int end : ends) {
    fcntl(end, F_SETFL, O_NONBLOCK);
    fcntl(end, F_SETFD, FD_CLOEXEC);
  }
  wake_reader_ = ends[0];
  found.wake_writer = ends[1];
  found.finished = false;
  for (const int signal : kNoticed) handle(signal, notify);
  for (const int signal : kFatal) handle(signal, pass_on_fatal);
  // The message about an uncaught exception would vanish with the alternate screen.
  found.terminate = std::set_terminate([] {
    restore_terminal();
    found.terminate();
  });
  if (!in_background()) take();
}

Terminal::~Terminal() {
  restore_terminal();
  std::set_terminate(found.terminate);
  for (const int signal : kNoticed) sigaction(signal, &found.actions[signal], nullptr);
  for (const int signal : kFatal) sigaction(signal, &found.actions[signal], nullptr);
  close(found.wake_writer.exchange(-1));
  close(wake_reader_);
}

Terminal::Activity Terminal::wait(std::optional<int> milliseconds) {
  if (!found.taken && !hung_up_) milliseconds = kBackgroundMilliseconds;
  std::array<pollfd, 2> watched{{{wake_reader_, POLLIN, 0}, {found.taken && !hung_up_ ? STDIN_FILENO : -1, POLLIN, 0}}};
  poll(watched.data(), watched.size(), milliseconds.value_or(-1));

  Activity activity;
  std::array<char, 4096> buffer;
  bool continued = false;
  if (watched[0].revents != 0) {
    const std::string_view signals(buffer.data(),
                                   std::max<ssize_t>(read(wake_reader_, buffer.data(), buffer.size()), 0));
    const auto has = [&](int signal) { return signals.find(static_cast<char>(signal)) != std::string_view::npos; };
    activity.woken = has(0);
    activity.repaint = has(SIGWINCH);
    continued = has(SIGCONT);
    if (has(SIGTSTP)) {
      suspend();
      watched[1].revents = 0;  // The shell has read that input.
    }
  }
  if (in_background()) {
    found.taken = false;
  } else if (!hung_up_ && (continued || !found.taken)) {
    take();
    activity.repaint = true;
    hung_up_ = !found.taken && !found.finished;
  } else if (watched[1].revents != 0) {
    const ssize_t length = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (length > 0) activity.input.assign(buffer.data(), length);
    hung_up_ = length == 0 || (length < 0 && errno != EINTR && errno != EAGAIN);
  }
  return activity;
}

void Terminal::wake() const { notify(0); }

void Terminal::write(std::string_view bytes) const {
  if (found.taken && !hung_up_) write_all(bytes);
}

}  // namespace assay::tui
