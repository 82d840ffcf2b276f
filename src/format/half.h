// Conversions of 16-bit floats that give the same bits on every platform. Narrowing rounds to the nearest, ties to
// even.
#pragma once

#include <bit>
#include <cstdint>

namespace assay {

inline float widen_bf16(std::uint16_t half) { return std::bit_cast<float>(std::uint32_t{half} << 16); }

inline std::uint16_t narrow_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return bits >> 16 | 0x40;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// A choice with no branch, so that loops over these conversions vectorise.
inline std::uint32_t select_bits(bool first, std::uint32_t a, std::uint32_t b) {
  return b ^ ((a ^ b) & -static_cast<std::uint32_t>(first));
}

inline float widen_f16(std::uint16_t half) {
  const std::int32_t magnitude = half & 0x7FFF;
  const std::uint32_t normal = ((magnitude << 13) + (112 << 23)) | select_bits(magnitude >= 0x7C00, 0x7F800000, 0);
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((half & 0x8000U) << 16 | select_bits(magnitude < 0x400, subnormal, normal));
}

inline std::uint16_t narrow_to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const auto magnitude = static_cast<std::int32_t>(bits & 0x7FFFFFFF);
  // The last place of a float near 0.5 is worth 2^-24, as a subnormal half's is, so the sum does the rounding.
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
  const std::uint32_t normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const std::uint32_t finite = select_bits(magnitude < 0x38800000, subnormal, normal);
  const std::uint32_t beyond = select_bits(magnitude > 0x7F800000, 0x7E00, 0x7C00);
  return (bits >> 16 & 0x8000) | select_bits(magnitude >= 0x47800000, beyond, finite);
}

}  // namespace assay
