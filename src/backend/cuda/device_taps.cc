#include "backend/cuda/device_taps.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace assay::cuda {

DeviceTaps::DeviceTaps(Device& device, const Program& program, Taps taps, std::size_t most_rows)
    : device_(device), program_(program), schedule_(program, std::move(taps)) {
  std::size_t widest = 0;
  for (std::size_t op = 0; op < schedule_.end(); ++op) {
    for (const Tap& tap : schedule_.after(op)) {
      in_order_.push_back(tap);
      widest = std::max(widest, program.values[tap.value].width);
    }
  }
  if (widest > 0) pinned_ = device.allocate_pinned(widest * most_rows * sizeof(float));
}

const Tap* DeviceTaps::find(ValueId id) const {
  const auto found = std::ranges::find(in_order_, id, &Tap::value);
  return found == in_order_.end() ? nullptr : &*found;
}

std::vector<std::function<void(int)>> DeviceTaps::take(std::span<const HeldValue> values) {
  std::vector<std::function<void(int)>> visits;
  for (; taken_ < in_order_.size(); ++taken_) {
    const Tap tap = in_order_[taken_];
    const auto held = std::ranges::find(values, tap.value, &HeldValue::id);
    if (held == values.end()) break;
    ensure(held->is_read_later || !tap.replaces, "the CUDA kernels read a replaced value from memory");
    visits.emplace_back([this, tap, data = held->data, width = program_.values[tap.value].width](int rows) {
      visit(tap, data, rows * width);
    });
  }
  return visits;
}

void DeviceTaps::finish() const { ensure(taken_ == in_order_.size(), "the CUDA kernels hold every tapped value"); }

void DeviceTaps::visit(const Tap& tap, float* data, std::size_t floats) {
  const std::span rows(static_cast<float*>(pinned_.get()), floats);
  device_.copy(rows.data(), data, rows.size_bytes());
  device_.wait();
  schedule_.visit(tap, rows);
  if (!tap.replaces) return;
  device_.copy(data, rows.data(), rows.size_bytes());
  device_.wait();
}

}  // namespace assay::cuda
