#include "cli/signals.h"

#include <pthread.h>

#include <cstdlib>
#include <utility>

namespace assay {

SignalWatcher::SignalWatcher(const std::vector<int>& signals, std::function<void(int)> on_signal)
    : wake_signal_(signals.front()) {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : signals) sigaddset(&watched, signal);
  pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  thread_ = std::thread([this, watched, handle = std::move(on_signal)] {
    for (int signal = 0; sigwait(&watched, &signal) == 0 && !closing_;) handle(signal);
  });
}

SignalWatcher::~SignalWatcher() {
  closing_ = true;
  pthread_kill(thread_.native_handle(), wake_signal_);
  thread_.join();
}

std::vector<int> ending_signals(bool holds_terminal) {
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (holds_terminal && hangup.sa_handler != SIG_IGN) return {SIGTERM, SIGINT, SIGHUP};
  return {SIGTERM, SIGINT};
}

void exit_for_signal(int signal) { std::_Exit(status_for_signal(signal)); }

int show_until_signal(const std::function<void(std::stop_source&)>& show) {
  std::stop_source close;
  std::atomic<int> exit_status = 0;
  const SignalWatcher signals(ending_signals(true), [&](int signal) {
    if (exit_status.exchange(status_for_signal(signal)) != 0) exit_for_signal(signal);
    close.request_stop();
  });
  show(close);
  return exit_status;
}

}  // namespace assay
