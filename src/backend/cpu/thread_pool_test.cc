#include "backend/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <numeric>

namespace assay::cpu {
namespace {

TEST(ThreadPool, EachItemRunsOnceAndSeesAllOfThePhaseBefore) {
  for (const std::size_t threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (std::size_t count = 0; count < 40; ++count) {
      if (count % 10 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));  // Lets the helpers fall asleep.
      std::vector<std::vector<std::size_t>> levels(4, std::vector<std::size_t>(count));
      std::ranges::fill(levels[0], 1);
      pool.run([&](ThreadPool::Worker& worker) {
        for (std::size_t level = 1; level < levels.size(); ++level) {
          worker.share(count, 1 + count % 7, [&](std::size_t first, std::size_t last) {
            const std::size_t below = std::reduce(levels[level - 1].begin(), levels[level - 1].end());
            for (std::size_t i = first; i < last; ++i) levels[level][i] += below;
          });
        }
      });
      EXPECT_EQ(levels.back(), std::vector<std::size_t>(count, count * count * count));
    }
  }
}

}  // namespace
}  // namespace assay::cpu
