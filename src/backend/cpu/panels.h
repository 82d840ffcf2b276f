// Weights as the kernels read them. A panel is 32 output rows, interleaved so that a vector's lanes are rows: each
// output then sums along its row in one order at any vector width. Packing loses nothing and adds no bytes, but for
// zeros that fill the last panel and the last block.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "format/matrix.h"

namespace assay::cpu {

inline constexpr std::size_t kPanelRows = 32;

// A panel is a series of one of these blocks. Quantised codes lie in quads: four neighbours of one row, which is what
// one lane of an 8-bit dot product takes.
using Quads = std::uint8_t[kPanelRows][4];

struct PanelF32 {
  static constexpr std::size_t kColumns = 16;
  float values[kColumns][kPanelRows];
};

struct PanelF16 {
  static constexpr std::size_t kColumns = 16;
  std::uint16_t values[kColumns][kPanelRows];
};

// Two columns share a word, so that a shift or a mask widens either.
struct PanelBf16 {
  static constexpr std::size_t kColumns = 16;
  std::uint16_t pairs[kColumns / 2][kPanelRows][2];
};

struct PanelQ8 {
  static constexpr std::size_t kColumns = 32;
  std::uint16_t scales[kPanelRows];
  Quads codes[8];  // The file's, plus 128.
};

struct PanelQ4 {
  static constexpr std::size_t kColumns = 32;
  std::uint16_t scales[kPanelRows];
  Quads nibbles[4];  // Quad i in the low bits, and quad i + 4 in the high ones.
};

struct PanelQ6 {
  static constexpr std::size_t kColumns = 256;
  std::uint16_t scales[kPanelRows];
  struct Run {
    Quads planes[3];  // Quads 0 to 2 in the low six bits. Plane i has bits 2i and 2i + 1 of quad 3 on top.
  };
  std::int8_t sub_scales[16][kPanelRows];
  Run runs[16];
};

struct PackedMatrix {
  DataType type;
  std::size_t rows;
  std::size_t columns;
  std::size_t panel_bytes;
  std::byte* data = nullptr;  // Not owned. `bytes()` zeros, on a cache line, before packing.

  explicit PackedMatrix(const Matrix& source);

  std::size_t panels() const { return (rows + kPanelRows - 1) / kPanelRows; }
  std::size_t bytes() const { return panels() * panel_bytes; }

  // Fills the panels from `first` to `last`.
  void pack(const Matrix& source, std::size_t first, std::size_t last) const;

  // Gives what `decode` gives for the source's row, so that a tied embedding needs no second copy.
  void decode_row(std::size_t row, std::span<float> values) const;
};

}  // namespace assay::cpu
