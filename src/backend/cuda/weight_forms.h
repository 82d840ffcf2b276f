// How weights lie on the device: in units of 16 rows and 64 columns, with the file's codes and scales and no loss.
// The units of 16 rows make a tile, and follow each other, so that any run of them is one copy.
//
// A quantised unit is its codes, and then lines of 16 bits for each row:
//   blocks of 32:   each run's scale, then each run's offset, all F16
//   blocks of 256:  the runs' sub-scales, then their negated sub-minimums, as bytes plus 128. The four units of a block
//                   follow a header, whose lines are the F16 that scales each kind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "format/blocks.h"

namespace assay::cuda {

inline constexpr int kTileRows = 16;
inline constexpr int kUnitColumns = 64;
inline constexpr int kUnitsPerBlock = 256 / kUnitColumns;

struct UnitLayout {
  int unit_bytes;
  int header_bytes = 0;

  // Of a tile's first `units`, with their headers.
  constexpr int bytes_of(int units) const {
    return units * unit_bytes + (units + kUnitsPerBlock - 1) / kUnitsPerBlock * header_bytes;
  }
  constexpr int unit_offset(int unit) const { return bytes_of(unit + 1) - unit_bytes; }
  constexpr int header_offset(int unit) const { return bytes_of(unit / kUnitsPerBlock * kUnitsPerBlock); }
};

// The lines of a quantised type.
struct Form {
  Coding coding;
  bool nested;  // Its blocks are of 256.

  constexpr int runs() const { return kUnitColumns / static_cast<int>(coding.run); }
  constexpr int kinds() const { return coding.minimums ? 2 : 1; }
  constexpr int lines() const { return runs() * kinds() / (nested ? 2 : 1); }
  constexpr int header_lines() const { return nested ? kinds() : 0; }
};

constexpr Form form_of(DataType type) { return {coding_of(type), info(type).block_values > 32}; }

constexpr UnitLayout layout_of(DataType type) {
  constexpr int kBytesPerBit = kTileRows * kUnitColumns / 8, kLineBytes = 2 * kTileRows;
  if (!is_quantized(type)) return {16 * kBytesPerBit};
  const Form form = form_of(type);
  return {static_cast<int>(form.coding.bits) * kBytesPerBit + form.lines() * kLineBytes,
          form.header_lines() * kLineBytes};
}

// The bytes of a matrix on the device.
std::size_t device_bytes(DataType type, std::size_t rows, std::size_t columns);

// One row of a unit, as the host sends it for packing.
struct UnitRow {
  std::uint8_t codes[kUnitColumns];
  std::uint16_t lines[4];
  std::uint16_t header[2];
};

// One row of a quantised type. What lies past its end gets the scale 0.
void unpack_row(DataType type, std::span<const std::byte> stored, UnitRow* units);

// The bytes that the host sends for a row: its `UnitRow`s, or the file's own for floats.
std::size_t sent_row_bytes(DataType type, std::size_t columns);

}  // namespace assay::cuda
