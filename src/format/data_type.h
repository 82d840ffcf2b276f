// The number formats that weights are stored in, with the block layouts of GGUF.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace assay {

enum class DataType { f32, f16, bf16, q8_0, q4_0, q6_k };

// Value i is scale * quants[i]. Every scale is an F16.
struct BlockQ8_0 {
  std::uint16_t scale;
  std::int8_t quants[32];
};

// Value i is scale * (nibble - 8), from the low nibble of nibbles[i] for i < 16, else the high one of nibbles[i - 16].
struct BlockQ4_0 {
  std::uint16_t scale;
  std::uint8_t nibbles[16];
};

// Value i is scale * sub_scales[i / 16] * (code(i) - 32).
struct BlockQ6_K {
  std::uint8_t low[128];
  std::uint8_t high[64];
  std::int8_t sub_scales[16];
  std::uint16_t scale;

  constexpr int code(std::size_t i) const {
    const std::size_t half = i / 128, quarter = i % 128 / 32, lane = i % 32;
    const int low_bits = low[half * 64 + quarter % 2 * 32 + lane] >> (quarter / 2 * 4) & 15;
    return low_bits | (high[half * 32 + lane] >> (quarter * 2) & 3) << 4;
  }
};

struct DataTypeInfo {
  std::string_view name;
  std::size_t block_values;
  std::size_t block_bytes;
};

constexpr DataTypeInfo info(DataType type) {
  constexpr DataTypeInfo kTable[] = {
      {"f32", 1, 4},
      {"f16", 1, 2},
      {"bf16", 1, 2},
      {"q8_0", 32, sizeof(BlockQ8_0)},
      {"q4_0", 32, sizeof(BlockQ4_0)},
      {"q6_k", 256, sizeof(BlockQ6_K)},
  };
  return kTable[static_cast<int>(type)];
}

constexpr bool is_quantized(DataType type) { return info(type).block_values > 1; }

// `values` is a whole number of blocks.
constexpr std::size_t bytes_for(DataType type, std::size_t values) {
  return values / info(type).block_values * info(type).block_bytes;
}

// Decodes `values.size()` values, exactly as the `gguf` Python package does. `stored` needs no alignment.
void decode(DataType type, const std::byte* stored, std::span<float> values);

// Encodes to any type but q6_k, exactly as the `gguf` Python package does. `stored` needs no alignment.
void encode(DataType type, std::span<const float> values, std::byte* stored);

}  // namespace assay
