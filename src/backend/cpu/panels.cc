#include "backend/cpu/panels.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "format/half.h"

namespace assay::cpu {
namespace {

// For each kind of block, `put` takes `count` columns of one row as the file has them, and `get` decodes one value.

void put(PanelF32& block, std::size_t row, const std::byte* stored, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) std::memcpy(&block.values[i][row], stored + 4 * i, 4);
}

float get(const PanelF32& block, std::size_t row, std::size_t i) { return block.values[i][row]; }

void put(PanelF16& block, std::size_t row, const std::byte* stored, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) std::memcpy(&block.values[i][row], stored + 2 * i, 2);
}

float get(const PanelF16& block, std::size_t row, std::size_t i) { return widen_f16(block.values[i][row]); }

void put(PanelBf16& block, std::size_t row, const std::byte* stored, std::size_t count) {
  for (std::size_t i = 0; i < count / 2; ++i) std::memcpy(block.pairs[i][row], stored + 4 * i, 4);
  if (count % 2 != 0) std::memcpy(block.pairs[count / 2][row], stored + 2 * (count - 1), 2);
}

float get(const PanelBf16& block, std::size_t row, std::size_t i) { return widen_bf16(block.pairs[i / 2][row][i % 2]); }

void put(PanelQ8& block, std::size_t row, const std::byte* stored, std::size_t) {
  std::memcpy(&block.scales[row], stored, 2);
  for (std::size_t quad = 0; quad < 8; ++quad) {
    std::uint32_t codes = 0;
    std::memcpy(&codes, stored + offsetof(BlockQ8_0, quants) + 4 * quad, 4);
    codes ^= 0x80808080;
    std::memcpy(block.codes[quad][row], &codes, 4);
  }
}

float get(const PanelQ8& block, std::size_t row, std::size_t i) {
  const int code = block.codes[i / 4][row][i % 4];
  return widen_f16(block.scales[row]) * static_cast<float>(code - 128);
}

void put(PanelQ4& block, std::size_t row, const std::byte* stored, std::size_t) {
  std::memcpy(&block.scales[row], stored, 2);
  for (std::size_t quad = 0; quad < 4; ++quad) {
    std::memcpy(block.nibbles[quad][row], stored + offsetof(BlockQ4_0, nibbles) + 4 * quad, 4);
  }
}

float get(const PanelQ4& block, std::size_t row, std::size_t i) {
  const int code = block.nibbles[i % 16 / 4][row][i % 4] >> (i / 16 * 4) & 15;
  return widen_f16(block.scales[row]) * static_cast<float>(code - 8);
}

void put(PanelQ6& block, std::size_t row, const std::byte* stored, std::size_t) {
  BlockQ6_K source;
  std::memcpy(&source, stored, sizeof source);
  block.scales[row] = source.scale;
  for (std::size_t run = 0; run < 16; ++run) {
    block.sub_scales[run][row] = source.sub_scales[run];
    // BlockQ6_K::code, four codes at a time.
    const std::size_t half = run / 8, quarter = run % 8 / 2, lane = run % 2 * 16;
    std::uint32_t low[4], high[4], quads[4];
    std::memcpy(low, &source.low[half * 64 + quarter % 2 * 32 + lane], sizeof low);
    std::memcpy(high, &source.high[half * 32 + lane], sizeof high);
    for (std::size_t i = 0; i < 4; ++i) {
      quads[i] = (low[i] >> (quarter / 2 * 4) & 0x0F0F0F0F) | (high[i] >> (quarter * 2) & 0x03030303) << 4;
    }
    for (std::size_t i = 0; i < 3; ++i) {
      const std::uint32_t plane = quads[i] | (quads[3] << (6 - 2 * i) & 0xC0C0C0C0);
      std::memcpy(block.runs[run].planes[i][row], &plane, 4);
    }
  }
}

float get(const PanelQ6& block, std::size_t row, std::size_t i) {
  const auto byte = [&](std::size_t plane) { return block.runs[i / 16].planes[plane][row][i % 4]; };
  const std::size_t quad = i % 16 / 4;
  const int code = quad < 3 ? byte(quad) & 63 : byte(0) >> 6 | byte(1) >> 6 << 2 | byte(2) >> 6 << 4;
  const std::int8_t sub_scale = block.sub_scales[i / 16][row];
  return widen_f16(block.scales[row]) * static_cast<float>(sub_scale) * static_cast<float>(code - 32);
}

// Calls `use` with a tag for the type's block.
template <class Use>
auto with_block(DataType type, const Use& use) {
  switch (type) {
    case DataType::f32:
      return use(std::type_identity<PanelF32>{});
    case DataType::f16:
      return use(std::type_identity<PanelF16>{});
    case DataType::bf16:
      return use(std::type_identity<PanelBf16>{});
    case DataType::q8_0:
      return use(std::type_identity<PanelQ8>{});
    case DataType::q4_0:
      return use(std::type_identity<PanelQ4>{});
    case DataType::q6_k:
      return use(std::type_identity<PanelQ6>{});
  }
  throw Bug("every type has a packed form");
}

}  // namespace

PackedMatrix::PackedMatrix(const Matrix& source) : type(source.type()), rows(source.rows()), columns(source.columns()) {
  panel_bytes = with_block(type, [&]<class Block>(std::type_identity<Block>) {
    static_assert(sizeof(Block) % 64 == 0, "no load straddles two cache lines");
    return (columns + Block::kColumns - 1) / Block::kColumns * sizeof(Block);
  });
}

void PackedMatrix::pack(const Matrix& source, std::size_t first, std::size_t last) const {
  const std::size_t row_bytes = source.row_bytes();
  std::vector<std::byte> stored(kPanelRows * row_bytes);
  with_block(type, [&]<class Block>(std::type_identity<Block>) {
    for (std::size_t panel = first; panel < last; ++panel) {
      const std::size_t count = std::min(kPanelRows, rows - panel * kPanelRows);
      source.read_rows(panel * kPanelRows, count, stored.data());
      auto* block = reinterpret_cast<Block*>(data + panel * panel_bytes);
      for (std::size_t column = 0; column < columns; column += Block::kColumns, ++block) {
        const std::byte* from = &stored[bytes_for(type, column)];
        const std::size_t width = std::min(Block::kColumns, columns - column);
        for (std::size_t row = 0; row < count; ++row) put(*block, row, from + row * row_bytes, width);
      }
    }
  });
}

void PackedMatrix::decode_row(std::size_t row, std::span<float> values) const {
  with_block(type, [&]<class Block>(std::type_identity<Block>) {
    const auto* blocks = reinterpret_cast<const Block*>(data + row / kPanelRows * panel_bytes);
    for (std::size_t i = 0; i < columns; ++i) {
      values[i] = get(blocks[i / Block::kColumns], row % kPanelRows, i % Block::kColumns);
    }
  });
}

}  // namespace assay::cpu
