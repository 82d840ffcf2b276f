// Curves in Braille dots, two across and four down in each cell, with labelled axes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tui/widgets/panel.h"

namespace assay::tui {

struct Point {
  double x = 0;
  std::optional<double> y;  // One that is absent or not finite leaves a gap.
};

struct Curve {
  std::vector<Point> points;  // In the order of x. Those outside the x axis are left out.
  Tone tone = Tone::accent;
  bool filled = false;
};

struct Axis {
  double low = 0;
  double high = 1;
  std::function<std::string(double)> label;  // An x axis without it takes no row.
};

// The least round number, such as 4, 60 or 0.1, that is not under `value`.
double round_up(double value);

Lines graph(const std::vector<Curve>& curves, const Axis& x, const Axis& y, Size size);

}  // namespace assay::tui
