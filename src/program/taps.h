// Lets a caller read a Program's values in the middle of a step, or replace them. A back end compiles its taps in: with
// none it does no extra work, and with any it runs the same kernels and gives the same bits.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "program/program.h"

namespace assay {

struct Tap {
  ValueId value;
  // Later ops read what `visit` leaves in the value. For values as wide as the residual stream; any other is only read.
  bool replaces = false;
};

struct Taps {
  std::vector<Tap> list;

  // Called within `Backend::submit`, on its thread, once for each tap and in the order of the Program. `rows` holds the
  // value for every row of the batch, whether or not that row asks for logits. What it throws leaves `submit`.
  std::function<void(ValueId, std::span<float> rows)> visit;
};

}  // namespace assay
