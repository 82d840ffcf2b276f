#include "runlog/curve.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace assay::runlog {
namespace {

std::optional<double> x_of(const Run& run, std::size_t row, Axis axis) {
  if (axis == Axis::kRow) return static_cast<double>(row + 1);
  if (axis == Axis::kEpoch) return run.rows[row].epoch();
  const auto step = run.rows[row].step();
  return step ? std::optional(static_cast<double>(*step)) : std::nullopt;
}

// A moving average that does not lean towards zero at its start. What is not finite passes through and leaves no mark.
class Smoother {
 public:
  explicit Smoother(double smoothing) : past_(smoothing > 0 ? std::min(smoothing, 0.9999) : 0) {}

  double next(double value) {
    if (past_ == 0 || !std::isfinite(value)) return value;
    sum_ = sum_ * past_ + value * (1 - past_);
    weight_ = weight_ * past_ + (1 - past_);
    return sum_ / weight_;
  }

 private:
  double past_;
  double sum_ = 0;
  double weight_ = 0;
};

struct Pick {
  std::size_t point;
  double value;
};

}  // namespace

bool has_axis(const Run& run, const Series& series, Axis axis) {
  if (axis == Axis::kRow) return true;
  if (series.empty() || (axis == Axis::kStep && run.counting.steps_begin_each_epoch)) return false;
  const auto x = [&](std::size_t point) { return x_of(run, series.row(point), axis); };
  const std::size_t last = series.size() - 1;
  // In an event file, the epoch of the last step may be still to come.
  if (!x(0) || !x(last - (last > 0))) return false;
  if (last == 0) return true;
  // A whole epoch on each batch's row would stack the points in a few columns.
  if (axis == Axis::kEpoch && !run.counting.fractional_epochs && x(0) == x(1)) return false;
  return x(0) != x(last);
}

std::vector<Point> curve_of(const Run& run, const Series& series, const CurveOptions& options) {
  const std::span<const double> values = series.values();
  const std::size_t stretches = std::min(std::max<std::size_t>(options.width, 1), values.size());
  Smoother smoother(options.smoothing);
  std::vector<Point> curve;
  std::vector<Pick> picks;
  for (std::size_t stretch = 0, point = 0; stretch < stretches; ++stretch) {
    const std::size_t end = values.size() * (stretch + 1) / stretches;
    Pick lowest{end, INFINITY};
    Pick highest{end, -INFINITY};
    Pick broken{end, 0};
    picks.clear();
    for (; point < end; ++point) {
      const double value = smoother.next(values[point]);
      if (point == 0 || point + 1 == values.size()) picks.push_back({point, value});
      if (!std::isfinite(value)) {
        if (broken.point == end) broken = {point, value};
        continue;
      }
      if (value < lowest.value) lowest = {point, value};
      if (value > highest.value) highest = {point, value};
    }
    for (const Pick& pick : {lowest, highest, broken}) {
      if (pick.point < end && std::ranges::count(picks, pick.point, &Pick::point) == 0) picks.push_back(pick);
    }
    std::ranges::sort(picks, {}, &Pick::point);
    for (const Pick& pick : picks) {
      if (const auto x = x_of(run, series.row(pick.point), options.axis)) curve.push_back({*x, pick.value});
    }
  }
  return curve;
}

}  // namespace assay::runlog
