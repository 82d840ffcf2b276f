// For tests that wait for another thread.
#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "base/error.h"

namespace assay {

// The deadline only turns a hang into a failure. It outlasts the minute that may pass between listings of a folder.
inline void wait_until(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!holds()) {
    ensure(std::chrono::steady_clock::now() < deadline, "what the test waits for happens");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace assay
