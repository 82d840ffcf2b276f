#include "runlog/run.h"

#include <algorithm>
#include <array>

namespace assay::runlog {

std::string_view name_of(Status status) {
  constexpr std::array kNames = {"idle", "running", "paused", "completed", "failed", "stalled"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string_view name_of(Format format) {
  constexpr std::array kNames = {"unknown",       "jsonl",      "trainer-state", "trainer-console",
                                 "llama-factory", "lightning",  "keras",         "ultralytics",
                                 "csv",           "tensorboard"};
  return kNames.at(static_cast<std::size_t>(format));
}

std::size_t Series::points_before(std::size_t row) const {
  if (row <= first_row_ + unbroken_) return row - std::min(row, first_row_);
  return unbroken_ + (std::ranges::lower_bound(later_rows_, row) - later_rows_.begin());
}

std::optional<double> Series::at_row(std::size_t wanted) const {
  const std::size_t point = points_before(wanted);
  if (point == size() || row(point) != wanted) return std::nullopt;
  return values_[point];
}

void Series::append(std::size_t row, double value) {
  if (empty()) first_row_ = row;
  if (later_rows_.empty() && row == first_row_ + unbroken_) {
    ++unbroken_;
  } else {
    later_rows_.push_back(static_cast<std::uint32_t>(row));
  }
  values_.push_back(value);
}

void Series::truncate(std::size_t points) {
  values_.resize(points);
  unbroken_ = std::min(unbroken_, points);
  later_rows_.resize(points - unbroken_);
}

const Series* Run::find(Role role) const {
  const Choice& choice = choices[static_cast<std::size_t>(role)];
  if (choice.members.empty()) return nullptr;
  const Series& chosen = choice.summed ? choice.sum : series[choice.members.front()];
  return chosen.empty() ? nullptr : &chosen;
}

const Series* Run::find(std::string_view name) const {
  const auto found = std::ranges::find(series, name, &Series::name);
  return found == series.end() || found->empty() ? nullptr : &*found;
}

std::vector<std::string> Run::parts_of(Role role) const {
  const Choice& choice = choices[static_cast<std::size_t>(role)];
  std::vector<std::string> names;
  if (!choice.summed) return names;
  names.reserve(choice.members.size());
  for (const std::size_t member : choice.members) names.push_back(series[member].name());
  return names;
}

}  // namespace assay::runlog
