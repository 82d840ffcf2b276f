// Brings tapped values to the host in the middle of a step, and takes replaced ones back. Each visit waits for the
// device, so a step with taps cannot be a graph.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "backend/cuda/device.h"
#include "backend/tap_schedule.h"

namespace assay::cuda {

// A value that a kernel has just stored in F32.
struct HeldValue {
  ValueId id;
  float* data;
  bool is_read_later = true;  // False for a copy that is made only for the tap.
};

class DeviceTaps {
 public:
  DeviceTaps(Device& device, const Program& program, Taps taps, std::size_t most_rows);

  // Null if the value has none.
  const Tap* find(ValueId id) const;

  // While compiling: takes the taps that come next in the Program and are on these values, and gives what visits them
  // in a step of so many rows. Throws `Bug` if one replaces a value that nothing would read.
  std::vector<std::function<void(int rows)>> take(std::span<const HeldValue> values);

  // Throws `Bug` unless every tap has been taken.
  void finish() const;

 private:
  void visit(const Tap& tap, float* data, std::size_t floats);

  Device& device_;
  const Program& program_;
  TapSchedule schedule_;
  std::vector<Tap> in_order_;
  std::size_t taken_ = 0;
  Memory pinned_;
};

}  // namespace assay::cuda
