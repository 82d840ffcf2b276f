#include "tui/training/plot.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "tui/training/wording.h"

namespace assay::tui {
namespace {

using runlog::Role;

// Differences of values up to this stay finite.
constexpr double kGreatest = 1e300;
constexpr double kUnitsInScale = 24;

struct Range {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

Scale scale_around(Range range) {
  const double size = std::max(std::abs(range.low), std::abs(range.high));
  if (size < 1 / kGreatest) return {};
  if (range.high - range.low < size * 1e-4) range = {range.low - size / 5, range.high + size / 5};
  const double unit = round_unit((range.high - range.low) / kUnitsInScale);
  const double low = std::floor(range.low / unit);
  const double units = std::ceil((range.high / unit - low) / 2) * 2;
  return {low * unit, (low + units) * unit, unit};
}

}  // namespace

double round_unit(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double digit : {1, 2, 5}) {
    if (digit * power >= least) return digit * power;
  }
  return 10 * power;
}

const runlog::Series* Metric::series_in(const runlog::Run& run, bool of_validation) const {
  if (of_validation) return validation ? run.find(*validation) : nullptr;
  return training ? run.find(*training) : run.find(name);
}

std::vector<Metric> metrics_of(Logs logs) {
  const std::vector<Metric> known{{"Loss", Role::kLoss, Role::kValidationLoss},
                                  {"Accuracy", Role::kAccuracy, Role::kValidationAccuracy},
                                  {"Learning rate", Role::kLearningRate, {}}};
  std::vector<Metric> metrics;
  std::set<const runlog::Series*> covered{nullptr};
  for (const Metric& metric : known) {
    const std::size_t before = covered.size();
    for (const WatchedLog& log : logs) {
      covered.insert({metric.series_in(log.run(), false), metric.series_in(log.run(), true)});
    }
    if (covered.size() > before) metrics.push_back(metric);
  }
  std::set<std::string_view> names;
  for (const WatchedLog& log : logs) {
    for (const runlog::Series& series : log.run().series) {
      if (series.empty() || covered.contains(&series) || !names.insert(series.name()).second) continue;
      metrics.push_back({series.name(), {}, {}});
    }
  }
  if (metrics.empty()) metrics.push_back(known.front());
  return metrics;
}

Plot plot_of(Logs logs, const PlotOptions& options) {
  Plot plot{.logarithmic = options.logarithmic};
  const auto series_of = [&](const Trace& trace) {
    return options.metric.series_in(logs[trace.log].run(), trace.validation);
  };
  for (std::size_t log = 0; log < logs.size(); ++log) {
    for (const bool validation : {false, true}) {
      const bool wanted = !options.metric.validation || (validation ? options.validation : options.training);
      const Trace trace{log, validation, {}};
      if (wanted && series_of(trace) != nullptr) plot.traces.push_back(trace);
    }
  }

  for (const runlog::Axis axis : {runlog::Axis::kEpoch, runlog::Axis::kStep}) {
    const auto has_it = [&](const Trace& trace) { return has_axis(logs[trace.log].run(), *series_of(trace), axis); };
    if (std::ranges::all_of(plot.traces, has_it)) plot.axis = axis;
  }

  Range xs;
  Range ys;
  for (Trace& trace : plot.traces) {
    const runlog::CurveOptions shape{plot.axis, std::max<std::size_t>(options.width, 1),
                                     trace.validation ? 0 : options.smoothing};
    for (runlog::Point point : runlog::curve_of(logs[trace.log].run(), *series_of(trace), shape)) {
      xs.include(point.x);
      if (!std::isfinite(point.y)) {
        plot.has_not_finite = true;
      } else if (options.logarithmic && point.y <= 0) {
        plot.has_left_out = true;
        continue;
      } else {
        point.y = std::clamp(point.y, -kGreatest, kGreatest);
        if (options.logarithmic) point.y = std::log10(point.y);
        plot.has_finite = true;
        ys.include(point.y);
      }
      trace.points.push_back(point);
    }
  }
  if (plot.has_finite) plot.y = scale_around(ys);
  if (xs.low <= xs.high) {
    plot.first_x = xs.low;
    plot.last_x = xs.high > xs.low ? xs.high : std::max(xs.low + 2, xs.low * 1.001);
  }
  return plot;
}

std::string_view Plot::axis_name() const {
  return axis == runlog::Axis::kStep ? "step" : axis == runlog::Axis::kEpoch ? "epoch" : "row";
}

std::string Plot::x_label(double x) const {
  return axis == runlog::Axis::kEpoch || x > 1e18 ? show_value(x, 4) : show_count(std::llround(x));
}

std::string Plot::y_label(double level) const {
  if (logarithmic) return show_value(std::pow(10, level), y.unit < 0.002 ? 6 : 3);
  return show_value(std::abs(level) < y.unit / 1000 ? 0 : level, 7);
}

}  // namespace assay::tui
