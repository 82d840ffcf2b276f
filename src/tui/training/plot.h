// Which curves a chart of one metric has, and on what scales, whether it goes to a terminal or into a picture.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runlog/curve.h"
#include "tui/training/watchlist.h"

namespace assay::tui {

struct Metric {
  std::string name;
  std::optional<runlog::Role> training;  // Without it, the metric is the series of that name.
  std::optional<runlog::Role> validation;

  // Null where the run has no point of it.
  const runlog::Series* series_in(const runlog::Run& run, bool of_validation) const;

  bool operator==(const Metric&) const = default;
};

// Those that any of the logs has: the loss, the accuracy and the learning rate, then the others under their own names.
// With none at all, it is the loss.
std::vector<Metric> metrics_of(Logs logs);

struct PlotOptions {
  Metric metric;
  std::size_t width = 0;  // In dots or pixels.
  double smoothing = 0;   // Validation curves have few points, and are never smoothed.
  bool logarithmic = false;
  bool training = true;
  bool validation = true;

  bool operator==(const PlotOptions&) const = default;
};

struct Trace {
  std::size_t log = 0;  // An index in the logs.
  bool validation = false;
  // On a logarithmic scale y is the exponent, and a value that has none is left out.
  std::vector<runlog::Point> points;
};

// From `low` to a greater `high`, in an even number of `unit`s.
struct Scale {
  double low = 0;
  double high = 1;
  double unit = 0.5;
};

struct Plot {
  std::vector<Trace> traces;
  runlog::Axis axis = runlog::Axis::kRow;  // The finest that all traces have.
  double first_x = 0;
  double last_x = 1;  // Greater than `first_x`.
  Scale y;
  bool logarithmic = false;
  bool has_finite = false;
  bool has_not_finite = false;
  bool has_left_out = false;

  std::string_view axis_name() const;
  std::string x_label(double x) const;
  std::string y_label(double level) const;
};

Plot plot_of(Logs logs, const PlotOptions& options);

// The least of 1, 2 or 5 times a power of ten that is not under `least`, which is above 0.
double round_unit(double least);

}  // namespace assay::tui
