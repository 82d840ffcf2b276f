#include "backend/cuda/weight_forms.h"

#include <cstring>

namespace assay::cuda {
namespace {

constexpr std::size_t units_in(std::size_t columns) { return (columns + kUnitColumns - 1) / kUnitColumns; }

constexpr std::uint16_t biased_pair(int low, int high) { return (low + 128) | (high + 128) << 8; }

template <class Block>
void unpack_blocks(std::span<const std::byte> stored, UnitRow* units) {
  constexpr Form kForm = form_of(Block::kType);
  constexpr int kPairs = kForm.runs() / 2;
  for (std::size_t index = 0; index < stored.size() / sizeof(Block); ++index) {
    UnpackedBlock block;
    unpack<Block>(&stored[index * sizeof(Block)], block);
    if constexpr (!kForm.nested) {
      UnitRow& unit = units[index / 2];
      if (index % 2 == 0) unit = {};
      std::memcpy(unit.codes + index % 2 * 32, block.codes, 32);
      unit.lines[index % 2] = block.scale;
      if (Block::kCoding.minimums) unit.lines[2 + index % 2] = narrow_to_f16(-block.minimum_of(0));
    } else {
      for (int part = 0; part < kUnitsPerBlock; ++part) {
        UnitRow& unit = units[index * kUnitsPerBlock + part] = {};
        std::memcpy(unit.codes, &block.codes[part * sizeof unit.codes], sizeof unit.codes);
        for (int pair = 0, run = part * kForm.runs(); pair < kPairs; ++pair, run += 2) {
          unit.lines[pair] = biased_pair(block.sub_scales[run], block.sub_scales[run + 1]);
          if (Block::kCoding.minimums)
            unit.lines[kPairs + pair] = biased_pair(-block.sub_minimums[run], -block.sub_minimums[run + 1]);
        }
        unit.header[0] = block.scale;
        if (Block::kCoding.minimums) unit.header[1] = block.minimum_scale;
      }
    }
  }
}

}  // namespace

std::size_t device_bytes(DataType type, std::size_t rows, std::size_t columns) {
  return (rows + kTileRows - 1) / kTileRows * layout_of(type).bytes_of(static_cast<int>(units_in(columns)));
}

void unpack_row(DataType type, std::span<const std::byte> stored, UnitRow* units) {
  with_block(type, [&]<class Block>(std::type_identity<Block>) { unpack_blocks<Block>(stored, units); });
}

std::size_t sent_row_bytes(DataType type, std::size_t columns) {
  return is_quantized(type) ? units_in(columns) * sizeof(UnitRow) : bytes_for(type, columns);
}

}  // namespace assay::cuda
