#include "runlog/warnings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace assay::runlog {
namespace {

bool is_finite(double value) { return std::isfinite(value); }

std::string place_of(const Run& run, const Series& series, std::size_t point) {
  const Row& row = run.rows[series.row(point)];
  if (row.step()) return fmt::format("step {}", *row.step());
  if (row.epoch()) return fmt::format("epoch {:g}", *row.epoch());
  return fmt::format("row {}", series.row(point) + 1);
}

std::optional<std::string> not_finite(const Run& run, const Series& series, std::string_view name) {
  const std::span<const double> values = series.values();
  const auto first = std::ranges::find_if_not(values, is_finite);
  if (first == values.end()) return std::nullopt;
  const std::string place = place_of(run, series, first - values.begin());
  const auto word = [](double value) { return std::isnan(value) ? "NaN" : "infinite"; };
  if (is_finite(values.back()))
    return fmt::format("The {} was {} at {}, and is finite again.", name, word(*first), place);
  return fmt::format("The {} is {}; it first stopped being finite at {}.", name, word(values.back()), place);
}

// A spike is a loss above its recent mean by half of that mean, and by six of its recent moves. It must also be a
// twentieth of the first loss, since one that has fallen to nearly nothing doubles at every other batch.
std::optional<std::string> spike(const Run& run, const Series& loss) {
  constexpr std::size_t kLeastPoints = 3;
  constexpr double kMemory = 20;
  struct Spike {
    std::size_t point = 0;
    double mean = 0;
    double rise = 0;
  } largest;
  std::size_t spikes = 0;
  std::size_t seen = 0;
  double mean = 0, move = 0, previous = 0, least_rise = 0;
  bool spiking = false;

  const std::span<const double> values = loss.values();
  for (std::size_t point = 0; point < values.size(); ++point) {
    const double value = values[point];
    if (!is_finite(value)) continue;
    if (seen == 0) least_rise = std::abs(value) / 20;
    const double rise = value - mean;
    const bool high = seen >= kLeastPoints && rise > std::max({6 * move, std::abs(mean) / 2, least_rise});
    if (high && !spiking) ++spikes;
    if (high && rise > largest.rise) largest = {point, mean, rise};
    spiking = high;
    // Both are plain means at first, and moving ones once they have enough points.
    if (seen > 0) move += (std::abs(value - previous) - move) / std::min<double>(seen, kMemory);
    mean += rise * (1 / std::min<double>(++seen, kMemory / 4));
    previous = value;
  }
  if (spikes == 0) return std::nullopt;
  return fmt::format("The loss spiked to {:.4g} at {}, from about {:.4g}{}.", values[largest.point],
                     place_of(run, loss, largest.point), largest.mean,
                     spikes > 1 ? fmt::format(", the largest of {} spikes", spikes) : "");
}

// Three rises in a row, or, through noise, three rising means of three that end a twentieth above the best.
std::optional<std::string> rising(const Run& run, const Series& validation) {
  const std::span<const double> values = validation.values();
  std::size_t best = values.size() - 1;
  for (std::size_t point = 0; point < values.size(); ++point) {
    if (is_finite(values[point]) && values[point] < values[best]) best = point;
  }
  const auto rises = [&](std::size_t means, std::size_t width) {
    if (values.size() < means * width) return false;
    const auto sum = [&](std::size_t back) {
      return std::accumulate(values.end() - (back + 1) * width, values.end() - back * width, 0.0);
    };
    for (std::size_t back = 0; back + 1 < means; ++back) {
      if (!(sum(back) > sum(back + 1))) return false;
    }
    return true;
  };
  const bool well_above = values.back() - values[best] > std::abs(values[best]) / 20;
  if (!is_finite(values.back()) || !(rises(4, 1) || (well_above && rises(3, 3)))) return std::nullopt;
  return fmt::format("The validation loss keeps rising: it is {:.4g}, and was {:.4g} at {}.", values.back(),
                     values[best], place_of(run, validation, best));
}

}  // namespace

std::vector<std::string> warnings_of(const Run& run) {
  std::vector<std::string> warnings;
  const auto add = [&](std::optional<std::string> warning) {
    if (warning) warnings.push_back(*std::move(warning));
  };
  if (const Series* loss = run.find(Role::kLoss)) {
    add(not_finite(run, *loss, "loss"));
    add(spike(run, *loss));
  }
  if (const Series* validation = run.find(Role::kValidationLoss)) {
    add(not_finite(run, *validation, "validation loss"));
    add(rising(run, *validation));
  }
  warnings.insert(warnings.end(), run.doubts.begin(), run.doubts.end());
  return warnings;
}

}  // namespace assay::runlog
