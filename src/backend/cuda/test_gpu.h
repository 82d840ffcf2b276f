// For tests, which are built twice: against the real device, and against the emulation.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <span>

#include "backend/cuda/device.h"
#include "base/error.h"

namespace assay::testing {

#ifdef ASSAY_CUDA_EMULATION
inline constexpr bool kEmulated = true;
#else
inline constexpr bool kEmulated = false;
#endif

// Skips without a GPU, unless ASSAY_REQUIRE_GPU is set.
class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      cuda::probe_device();
    } catch (const InputError& error) {
      ASSERT_EQ(std::getenv("ASSAY_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
  }
};

// The length of the difference over that of `expected`. NaN, which passes no bound, if either holds one.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double error = 0, size = 0;
  for (std::size_t i = 0; i < expected.size() && actual.size() == expected.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(error / size);
}

}  // namespace assay::testing
