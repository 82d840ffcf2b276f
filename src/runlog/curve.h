// A series as a line to draw: smoothed, and thinned to a screen's width without losing a spike.
#pragma once

#include <cstddef>
#include <vector>

#include "runlog/run.h"

namespace assay::runlog {

// From the finest to the one that every series has. Rows count from 1.
enum class Axis { kStep, kEpoch, kRow };

// Whether the points of `series` spread along `axis`. Curves that are drawn together need one that all have.
bool has_axis(const Run& run, const Series& series, Axis axis);

struct Point {
  double x = 0;
  double y = 0;  // NaN or infinite where the series is.
};

struct CurveOptions {
  Axis axis = Axis::kRow;
  std::size_t width = 200;
  // The weight of the past in a moving average, as in TensorBoard: from 0, which leaves the values alone, to below 1.
  double smoothing = 0;
};

// The first and the last point and, of each of `width` stretches, the lowest, the highest and the first that is not
// finite, in the order of the log. A point whose row has no place on the axis is left out. It takes one pass over the
// values and copies none.
std::vector<Point> curve_of(const Run& run, const Series& series, const CurveOptions& options);

}  // namespace assay::runlog
