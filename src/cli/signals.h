#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <stop_token>
#include <thread>
#include <vector>

namespace assay {

// Calls `on_signal` on a thread of its own, where it may do anything. Make it before any other thread, which then
// inherits that these signals are blocked.
class SignalWatcher {
 public:
  SignalWatcher(const std::vector<int>& signals, std::function<void(int)> on_signal);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher();

 private:
  int wake_signal_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

// SIGTERM and SIGINT, and for a process that has a terminal to restore, SIGHUP unless that is being ignored.
std::vector<int> ending_signals(bool holds_terminal);

// The status that a shell gives a process that this signal killed.
constexpr int status_for_signal(int signal) { return 128 + signal; }

// Ends the process at once, with that status.
[[noreturn]] void exit_for_signal(int signal);

// Calls `show`, which holds the terminal until `close` is requested, as an ending signal does. A second one ends the
// process at once. Gives the exit status.
int show_until_signal(const std::function<void(std::stop_source& close)>& show);

}  // namespace assay
