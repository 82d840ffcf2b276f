#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <initializer_list>
#include <thread>

namespace assay {

// Calls `on_signal` on a thread of its own, where it may do anything. Make it before any other thread, which then
// inherits that these signals are blocked.
class SignalWatcher {
 public:
  SignalWatcher(std::initializer_list<int> signals, std::function<void(int)> on_signal);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher();

 private:
  int wake_signal_;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

// Ends the process at once, with the status that a shell gives one that this signal killed.
[[noreturn]] void exit_for_signal(int signal);

}  // namespace assay
