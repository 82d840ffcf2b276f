// For tests: what every back end must tell of its load.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <mutex>
#include <vector>

#include "backend/load_hooks.h"

namespace assay::testing {

inline void expect_every_row_told_once(const Program& program, const std::function<void(const LoadHooks&)>& make) {
  std::mutex mutex;
  std::vector<std::size_t> rows_left;
  rows_left.reserve(program.weights.size());
  for (const Matrix& weight : program.weights) rows_left.push_back(weight.rows());
  std::vector<std::vector<std::size_t>> left_when_loaded;
  LoadHooks hooks;
  hooks.on_rows = [&](WeightId id, std::size_t rows) {
    const std::scoped_lock lock(mutex);
    rows_left.at(id) -= rows;
  };
  hooks.on_loaded = [&] { left_when_loaded.push_back(rows_left); };
  make(hooks);

  const std::vector<std::size_t> none(program.weights.size());
  EXPECT_EQ(rows_left, none);
  ASSERT_EQ(left_when_loaded.size(), 1U);
  EXPECT_EQ(left_when_loaded[0], none);
}

}  // namespace assay::testing
