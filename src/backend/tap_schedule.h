// When each tap is visited, which is the same for every back end: just after the op that writes its value.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "program/program.h"
#include "program/taps.h"

namespace assay {

class TapSchedule {
 public:
  // Throws `Bug` for a tap on no value of the Program, two taps on one value, or taps with nothing to visit them.
  TapSchedule(const Program& program, Taps taps);

  // In the order of the op's outputs.
  std::span<const Tap> after(std::size_t op) const { return by_op_[op]; }

  // One past the last op with a tap; 0 with no taps. The ops before it must compute every row.
  std::size_t end() const { return end_; }

  // Changes `rows` only if the tap replaces.
  void visit(const Tap& tap, std::span<float> rows);

 private:
  Taps taps_;
  std::vector<std::vector<Tap>> by_op_;
  std::size_t end_ = 0;
  std::vector<float> copy_;
};

}  // namespace assay
