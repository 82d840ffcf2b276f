// Passes over one row of logits. Each gives the same bits on every platform, and none sorts the vocabulary.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/request.h"

namespace assay {

bool all_finite(std::span<const float> logits);

// Ties go to the lowest id.
Token likeliest(std::span<const float> logits);

// The `count` greatest, in that order, with their logits as values.
std::vector<Logprob> likeliest(std::span<const float> logits, std::size_t count);

// Sets weights[i] = exp((logits[i] - peak) * sharpness), and gives their sum.
double exponentiate(std::span<const float> logits, float peak, float sharpness, std::span<float> weights);

// Orders tokens from the likeliest down.
inline bool likelier(const Logprob& a, const Logprob& b) {
  return a.value != b.value ? a.value > b.value : a.token < b.token;
}

}  // namespace assay
