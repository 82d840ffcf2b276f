// The noise of Gumbel-max sampling: the token with the greatest `logit / temperature + noise` is a sample of the
// softmax. The noise is a pure function of seed, choice, position and token, so no order of work can change a draw.
#pragma once

#include <bit>
#include <cstdint>

#include "base/token.h"
#include "program/portable_math.h"

namespace assay {

// The finaliser of SplitMix64.
constexpr std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

inline constexpr std::uint64_t kGoldenGamma = 0x9E3779B97F4A7C15;

// `position` is that of the token to be drawn.
constexpr std::uint64_t draw_key(std::uint64_t seed, std::uint32_t choice, std::uint32_t position) {
  return mix_bits(mix_bits(seed + kGoldenGamma) ^ (std::uint64_t{choice} << 32 | position));
}

class GumbelNoise {
 public:
  constexpr GumbelNoise(std::uint64_t key, Token token)
      : bits_(static_cast<std::uint32_t>(mix_bits(key + static_cast<std::uint64_t>(token) * kGoldenGamma) >> 32)) {}

  static constexpr double kHighest = 23;

  // -log(-log(1 - v)), for a uniform v.
  constexpr double value() const { return -portable_log(-portable_log(1 - (bits_ + 0.5) * 0x1p-32)); }

  // Never below `value()`, which is less than -log(v). It rules out most tokens for the price of one instruction.
  constexpr double ceiling() const { return ceiling_of(bits_); }

  // The lower its bits, the higher a noise.
  constexpr std::uint32_t bits() const { return bits_; }
  static constexpr double ceiling_of(std::uint32_t bits) { return (std::countl_zero(bits) + 1) * 0.6932; }

 private:
  std::uint32_t bits_;
};

}  // namespace assay
