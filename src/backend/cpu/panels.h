// Weights as the kernels read them. A panel is 32 output rows, interleaved so that a vector's lanes are rows: each
// output then sums along its row in one order at any vector width. Packing loses nothing, and adds under 5% to the
// bytes of a format, beside zeros that fill the last panel and the last group.
//
// A group is some columns of a panel. Its bytes are dealt over several planes, which a `Layout` places in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "format/blocks.h"
#include "format/matrix.h"

namespace assay::cpu {

inline constexpr std::size_t kPanelRows = 32;

// One group's share of one plane: four bytes for each row, which is what one lane of a vector takes.
struct alignas(64) Strip {
  std::uint8_t bytes[kPanelRows][4];
};

// A group is 16 columns. Plane i has column i in F32. In F16 it has columns 2i and 2i + 1, one after the other, and in
// BF16 side by side, so that a shift or a mask widens either.
template <DataType kStoredType>
struct FloatForm {
  static constexpr DataType kType = kStoredType;
  static constexpr std::size_t kGroupColumns = 16, kPlanes = 4 * info(kType).block_bytes;
};

// Rows of a byte for each row of the panel.
template <std::size_t kCount>
struct SubScales {
  std::int8_t values[kCount][kPanelRows];
};

template <>
struct SubScales<0> {};

// Every quantised format. A group is 32 columns, or eight quads of four, in as many planes as a code has bits:
//   8     Quad i is plane i.
//   6     Each half has three planes, with its quads 0 to 2 in their low six bits and two bits each of quad 3 on top.
//   4, 5  Plane i has quad i in its low nibbles and quad i + 4 in its high ones.
//   2, 3  Each half has one plane, with two bits of each of its quads.
// With 3 and 5 bits, bit i of the last plane is the highest of quad i.
template <class Stored>
struct CodedForm {
  static constexpr DataType kType = Stored::kType;
  static constexpr Coding kCoding = Stored::kCoding;
  static constexpr std::size_t kGroupColumns = 32, kPlanes = kCoding.bits;
  static constexpr std::size_t kBlockGroups = info(kType).block_values / kGroupColumns;
  static constexpr std::size_t kBlockRuns = info(kType).block_values / kCoding.run;

  // Sub-minimums follow the sub-scales. Those of 2-bit codes are their high nibbles instead.
  static constexpr bool kSubNibbles = kCoding.bits == 2;
  static constexpr std::size_t kSubRows = kBlockRuns == 1 ? 0 : kBlockRuns * (kCoding.minimums && !kSubNibbles ? 2 : 1);

  // Those of one of the file's blocks.
  struct alignas(64) Scales {
    // Of the codes, then of the minimums. In a block of one run the second is an offset, which is added.
    std::uint16_t whole[kCoding.minimums ? 2 : 1][kPanelRows];
    [[no_unique_address]] SubScales<kSubRows> subs;
  };
};

// Calls `use` with the type's form.
template <class Use>
auto with_form(DataType type, const Use& use) {
  if (type == DataType::f32) return use(FloatForm<DataType::f32>{});
  if (type == DataType::f16) return use(FloatForm<DataType::f16>{});
  if (type == DataType::bf16) return use(FloatForm<DataType::bf16>{});
  return with_block(type, [&]<class Stored>(std::type_identity<Stored>) { return use(CodedForm<Stored>{}); });
}

// It changes the speed, and no result.
enum class Layout : std::uint8_t {
  by_plane,  // Each plane runs through the whole matrix, so a product reads several streams at once.
  by_group,  // A group's planes lie together, so it reads one.
};

// From one group to the next.
template <class Form>
constexpr std::size_t group_strips_of(Layout layout) {
  return layout == Layout::by_group ? Form::kPlanes : 1;
}

// Groups are numbered through the matrix, panel after panel.
struct PackedMatrix {
  DataType type;
  Layout layout;
  std::size_t rows;
  std::size_t columns;
  std::size_t panel_groups;
  std::size_t plane_strips;  // From one plane to the next.
  std::size_t group_strips;  // From one group to the next.
  std::size_t strips;        // All of them. The scales follow.
  std::size_t bytes;
  std::byte* data = nullptr;  // Not owned. `bytes` zeros, on a cache line, before packing.

  PackedMatrix(const Matrix& source, Layout order);

  std::size_t panels() const { return (rows + kPanelRows - 1) / kPanelRows; }
  std::size_t panel_bytes() const { return bytes / panels(); }

  Strip& strip(std::size_t plane, std::size_t group) const {
    return reinterpret_cast<Strip*>(data)[plane * plane_strips + group * group_strips];
  }

  template <class Form>
  Form::Scales& scales(std::size_t group) const {
    return reinterpret_cast<Form::Scales*>(data + strips * sizeof(Strip))[group / Form::kBlockGroups];
  }

  // Fills the panels from `first` to `last`.
  void pack(const Matrix& source, std::size_t first, std::size_t last) const;

  // Gives what `decode` gives for the source's row, so that a tied embedding needs no second copy.
  void decode_row(std::size_t row, std::span<float> values) const;
};

}  // namespace assay::cpu
