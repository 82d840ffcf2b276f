#include "certify/distance.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace assay {
namespace {

// Of the channels that are not zero, or 0.
float median_magnitude(std::span<const float> values) {
  std::vector<float> magnitudes;
  magnitudes.reserve(values.size());
  for (const float value : values) {
    if (std::fabs(value) > 0) magnitudes.push_back(std::fabs(value));
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + std::ssize(magnitudes) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

std::vector<float> centred(std::span<const float> values) {
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  std::vector<float> result(values.size());
  std::ranges::transform(values, result.begin(), [&](float value) { return static_cast<float>(value - mean); });
  return result;
}

double log_sum_exp(std::span<const float> logits) {
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - peak);
  return peak + std::log(total);
}

}  // namespace

Distance distance(std::span<const float> values, std::span<const float> expected) {
  const float cap = 6 * median_magnitude(expected);
  double ours = 0, theirs = 0, dot = 0, difference = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double weight = std::fabs(expected[i]) > cap ? cap / std::fabs(expected[i]) : 1;
    const double x = weight * values[i], y = weight * expected[i];
    ours += x * x;
    theirs += y * y;
    dot += x * y;
    difference += (x - y) * (x - y);
  }
  if (difference == 0) return {0, 1, 1};
  if (theirs == 0 || !std::isfinite(difference)) return {INFINITY, 0, INFINITY};
  return {std::sqrt(difference / theirs), ours > 0 ? dot / std::sqrt(ours * theirs) : 0, dot / theirs};
}

Distance logit_distance(std::span<const float> logits, std::span<const float> expected) {
  return distance(centred(logits), centred(expected));
}

double kl_divergence(std::span<const float> logits, std::span<const float> expected) {
  const double our_total = log_sum_exp(logits), their_total = log_sum_exp(expected);
  double divergence = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    const double theirs = expected[i] - their_total;
    divergence += std::exp(theirs) * (theirs - (logits[i] - our_total));
  }
  return std::isnan(divergence) ? INFINITY : std::max(0.0, divergence);
}

}  // namespace assay
