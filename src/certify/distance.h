// How far one row of values is from the reference's.
#pragma once

#include <span>

namespace assay {

struct Distance {
  double error;  // |values - expected| / |expected|
  double cosine;
  double scale;  // The s for which s * expected is nearest to the values.
};

// Most models have a few channels that are thousands of times the rest, and would hide any fault in those. So a channel
// beyond six times the row's median magnitude is scaled down to that, on both sides: it is held to the same relative
// error as the others, and cannot outvote them. NaN on either side gives an infinite error.
Distance distance(std::span<const float> values, std::span<const float> expected);

// The same after taking each side's mean out, which no softmax sees.
Distance logit_distance(std::span<const float> logits, std::span<const float> expected);

// KL(softmax(expected) || softmax(logits)), in nats.
double kl_divergence(std::span<const float> logits, std::span<const float> expected);

}  // namespace assay
