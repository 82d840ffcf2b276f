#include "certify/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "certify/distance.h"
#include "engine/logits.h"

namespace assay {
namespace {

template <class Row>
double quantile(std::vector<Row> rows, float Row::* figure, std::size_t quarters) {
  const auto place = rows.begin() + std::min(rows.size() - 1, rows.size() * quarters / 4);
  std::ranges::nth_element(rows, place, {}, figure);
  return *place.*figure;
}

}  // namespace

void Comparison::see(const Sighting& sighting) {
  const auto values = sighting.values, expected = sighting.expected;
  if (expected.empty()) return;
  const bool are_logits = sighting.point + 1 == taps_.size();
  const auto [error, cosine, scale] = are_logits ? logit_distance(values, expected) : distance(values, expected);
  TapRows& tap = taps_[sighting.point];
  tap.rows.push_back({sighting.place, static_cast<float>(error), static_cast<float>(scale)});
  tap.lowest_cosine = std::min(tap.lowest_cosine, cosine);
  tap.bit_equal = tap.bit_equal && std::ranges::equal(std::as_bytes(values), std::as_bytes(expected));
  if (!are_logits) return;
  const double divergence = kl_divergence(values, expected);
  total_kl_ += divergence;
  worst_kl_ = std::max(worst_kl_, divergence);
  if (std::isfinite(divergence) && likeliest(values) == likeliest(expected)) ++same_likeliest_;
}

TapResult Comparison::figures(std::size_t point) const {
  const auto& [rows, lowest_cosine, bit_equal] = taps_[point];
  return {.positions = rows.size(),
          .bit_equal = bit_equal,
          .error = quantile(rows, &Row::error, 3),
          .worst_error = quantile(rows, &Row::error, 4),
          .cosine = lowest_cosine,
          .scale = quantile(rows, &Row::scale, 2)};
}

// Rounding is large at a few positions and has no direction. So one position is held to a loose limit, most positions
// to a tight one, and their common scale to the tightest.
std::optional<Finding> Comparison::judge(std::size_t point, const Tolerance& tolerance) const {
  const TapResult tap = figures(point);
  const auto first = [&](const auto& is_past) { return *std::ranges::find_if(taps_[point].rows, is_past); };
  if (std::fabs(tap.scale - 1) > tolerance.scale && tap.error < 2 * std::fabs(tap.scale - 1) + tolerance.error) {
    return Finding{first([&](const Row& row) { return std::fabs(row.scale - 1.0) > tolerance.scale; }).place,
                   fmt::format("the values are {:.5g} times the reference's, and may be off by {:.1e}", tap.scale,
                               tolerance.scale)};
  }
  if (tap.error > tolerance.error) {
    return Finding{first([&](const Row& row) { return row.error > tolerance.error; }).place,
                   fmt::format("the error is {:.1e} or more at a quarter of the positions, and may be {:.1e}",
                               tap.error, tolerance.error)};
  }
  if (tap.worst_error > tolerance.worst_error) {
    const Row row = first([&](const Row& each) { return each.error > tolerance.worst_error; });
    return Finding{row.place, fmt::format("the error is {:.1e}, and no position's may pass {:.1e}", row.error,
                                          tolerance.worst_error)};
  }
  return std::nullopt;
}

std::optional<LogitAgreement> Comparison::logits() const {
  const auto count = static_cast<double>(taps_.back().rows.size());
  if (count == 0) return std::nullopt;
  return LogitAgreement{total_kl_ / count, worst_kl_, static_cast<double>(same_likeliest_) / count};
}

}  // namespace assay
