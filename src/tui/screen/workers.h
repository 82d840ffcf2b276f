// Threads for what may block. They post their results to the drawing thread, which alone touches what is drawn.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace assay::tui {

class Workers {
 public:
  // `wake` is called, from any thread, when there is something to deliver.
  explicit Workers(std::function<void()> wake);
  // Stops every job and waits for it. What is still undelivered is dropped.
  ~Workers();

  // On the drawing thread. An exception that leaves `job` is thrown again by `deliver`.
  std::stop_source start(std::function<void(std::stop_token)> job);

  // From any thread.
  void post(std::function<void()> result);

  // On the drawing thread: runs what was posted, in order.
  void deliver();

 private:
  struct Job {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  std::function<void()> wake_;
  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  std::list<Job> jobs_;  // Last, so that they end first.
};

}  // namespace assay::tui
