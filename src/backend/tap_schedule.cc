#include "backend/tap_schedule.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace assay {

TapSchedule::TapSchedule(const Program& program, Taps taps) : taps_(std::move(taps)), by_op_(program.ops.size()) {
  ensure(taps_.list.empty() || taps_.visit != nullptr, "taps have a visitor");
  std::size_t placed = 0;
  for (std::size_t index = 0; index < program.ops.size(); ++index) {
    for (const ValueId id : outputs_of(program.ops[index])) {
      const auto tap = std::ranges::find(taps_.list, id, &Tap::value);
      if (tap == taps_.list.end()) continue;
      by_op_[index].push_back(*tap);
      end_ = index + 1;
      ++placed;
    }
  }
  ensure(placed == taps_.list.size(), "each tap is on a value of its own that the Program writes");
}

void TapSchedule::visit(const Tap& tap, std::span<float> rows) {
  if (!tap.replaces) {
    copy_.assign(rows.begin(), rows.end());
    rows = copy_;
  }
  taps_.visit(tap.value, rows);
}

}  // namespace assay
