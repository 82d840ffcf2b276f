#include "cli/weight_meter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

namespace assay {
namespace {

TEST(WeightMeter, TellsOfManySmallReadsSeldomAndInOrder) {
  constexpr std::size_t kRows = 20'000, kThreads = 3;
  Program program;
  for (std::size_t id = 0; id < kThreads; ++id) program.weights.emplace_back(Tensor{.shape = {kRows, 8}});
  std::vector<std::uint64_t> counts;
  WeightMeter meter(program, [&](const StartupEvent& event) {
    if (const auto* read = std::get_if<WeightsRead>(&event)) counts.push_back(read->done);
  });
  {
    std::vector<std::jthread> threads(kThreads);
    for (WeightId id = 0; id < kThreads; ++id) {
      threads[id] = std::jthread([&meter, id] {
        for (std::size_t row = 0; row < kRows; ++row) meter.add(id, 1);
      });
    }
  }
  ASSERT_GE(counts.size(), 65U);
  EXPECT_LT(counts.size(), 1000U);
  EXPECT_TRUE(std::ranges::is_sorted(counts));
  EXPECT_EQ(counts.back(), kThreads * kRows * 8 * sizeof(float));
}

}  // namespace
}  // namespace assay
