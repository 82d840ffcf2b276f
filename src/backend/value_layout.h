// Where a Program's values live during a step. Values of one width take turns in a slot, so that working memory does
// not grow with the number of layers.
#pragma once

#include <cstddef>
#include <vector>

#include "program/program.h"

namespace assay {

struct ValueLayout {
  // For each value. With room for n rows, its row r starts at float `offset * n + r * width`.
  // A Norm, Rope or Add may write over an input that nothing reads later.
  std::vector<std::size_t> offsets;
  std::size_t floats_per_row = 0;

  // From this op on, rows no longer affect each other or the cache, so only the output rows need computing.
  std::size_t first_output_only_op = 0;
  std::vector<ValueId> carried;  // The values that are written before that op and read from it on.
};

// The first `ops_for_every_row` ops compute every row whatever they are, as taps need.
ValueLayout lay_out_values(const Program& program, std::size_t ops_for_every_row = 0);

}  // namespace assay
