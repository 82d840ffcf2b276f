#include "certify/observers.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace assay {
namespace {

// NaN if there is one: without its sign, its bits are greater than any number's.
float largest_magnitude(std::span<const float> values) {
  std::uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFFU);
  return std::bit_cast<float>(largest);
}

std::optional<std::string> instability(const Sighting& sighting) {
  constexpr float kBlownUp = 1e9F;  // Healthy models reach about a million, in a few channels.
  const float largest = largest_magnitude(sighting.values);
  if (std::isnan(largest)) return "a value is NaN";
  if (std::isinf(largest)) return "a value is infinite";
  if (largest > kBlownUp) return fmt::format("the values have blown up, to {:.1e}", largest);
  if (largest == 0 && largest_magnitude(sighting.expected) > 0) return "every value is zero";
  return std::nullopt;
}

}  // namespace

void Recording::see(const Sighting& sighting) {
  if (sighting.row) writer_.write(points_[sighting.point], *sighting.row, sighting.values);
}

void Statistics::see(const Sighting& sighting) {
  Totals totals = totals_[sighting.point];
  for (const float value : sighting.values) {
    totals.squares += static_cast<double>(value) * value;
    totals.lowest = std::min(totals.lowest, value);
    totals.highest = std::max(totals.highest, value);
  }
  totals.count += sighting.values.size();
  totals.rows.add(sighting.values);
  totals_[sighting.point] = totals;
}

TapStatistics Statistics::of(std::size_t point) const {
  const auto& [count, squares, lowest, highest, rows] = totals_[point];
  return {std::sqrt(squares / static_cast<double>(count)), lowest, highest, rows.digest().hex()};
}

void Stability::see(const Sighting& sighting) {
  std::optional<Finding>& finding = findings_[sighting.point];
  if (finding) return;
  if (auto reason = instability(sighting)) {
    finding = {sighting.place, std::move(*reason)};
  } else if (!std::isfinite(largest_magnitude(sighting.expected))) {
    finding = {sighting.place, "a value of the reference is NaN or infinite", true};
  }
}

}  // namespace assay
