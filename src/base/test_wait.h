// For tests that wait for another thread.
#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "base/error.h"

namespace assay {

inline void wait_until(const std::function<bool()>& holds, std::chrono::seconds limit = std::chrono::seconds(60)) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!holds()) {
    ensure(std::chrono::steady_clock::now() < deadline, "what the test waits for happens");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace assay
