// Lets a caller follow a back end as it takes in a Program's weights. The hooks are used only while it is being made.
#pragma once

#include <cstddef>
#include <functional>

#include "program/program.h"

namespace assay {

struct LoadHooks {
  // So many more rows of a weight have been read; each row counts once. Called from several threads at a time, and
  // must not throw.
  std::function<void(WeightId, std::size_t rows)> on_rows = [](WeightId, std::size_t) {};

  // Called once, on the maker's thread, after the last rows. The CPU's KV pool is made after it.
  std::function<void()> on_loaded = [] {};
};

}  // namespace assay
