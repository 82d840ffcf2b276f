// What makes the reference quick enough to record a model, with no change to any sum. Each sum is one chain of fused
// multiply-adds that must run in order, so several independent chains advance together.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include "base/clones.h"

namespace assay::reference {

inline constexpr std::size_t kSideBySide = 32;

// One number for each of the sums that advance together.
struct alignas(64) Column : std::array<float, kSideBySide> {};

constexpr std::size_t groups_for(std::size_t sums) { return (sums + kSideBySide - 1) / kSideBySide; }

// Sum j is that of columns[i][j] * factors[i], from 0 and by ascending i.
[[gnu::always_inline]] inline Column dot_products(std::span<const Column> columns, const float* factors) {
  Column sums{};
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (std::size_t j = 0; j < kSideBySide; ++j) sums[j] = std::fma(columns[i][j], factors[i], sums[j]);
  }
  return sums;
}

}  // namespace assay::reference
