// A unit of weights in each type (weight_forms.h), which is the left side of four products in a row. Each lane finds
// the bits of its own registers side by side. Codes and scales are the file's, and become F16 only in registers.
//
// `pack` fills one lane's share from the host's rows, and `read` fetches it. The share's `decode` then gives the lane's
// four registers for one of the four steps.
#pragma once

#include <algorithm>
#include <bit>
#include <type_traits>

#include "backend/cuda/intrinsics.cuh"

namespace assay::cuda {

// The rows of a tile as the host sends them, and which of their units to pack.
struct UnitSource {
  const std::byte* rows;
  std::size_t row_bytes;
  int unit;
  int columns;  // Of the whole matrix.

  template <class Element>
  __device__ const Element* row(int index) const {
    return reinterpret_cast<const Element*>(rows + index * row_bytes);
  }
};

// Register `index` of the 16 that a lane has for a unit, with `value(row, column)` in each half.
template <class Value>
__device__ inline std::uint32_t register_of(int lane, int index, const Value& value) {
  const int row = lane / 4 + index % 2 * 8, column = index / 2 * 8 + lane % 4 * 2;
  return value(row, column) | value(row, column + 1) << 16;
}

// A lane's lines of a block's header. Each word has rows i and i + 8, as in a unit's own lines.
struct Header {
  std::uint32_t lines[2];
};

template <DataType kType>
struct FloatUnit {
  static constexpr Half kHalf = half_for(kType);
  static constexpr UnitLayout kLayout = layout_of(kType);
  Words<4> steps[4][32];

  __device__ void pack(int lane, const UnitSource& source, std::byte* /*header*/) {
    const auto value = [&](int row, int column) -> std::uint32_t {
      column += source.unit * kUnitColumns;
      return column < source.columns ? source.row<std::uint16_t>(row)[column] : 0;
    };
    for (int i = 0; i < 16; ++i) steps[i / 4][lane].at[i % 4] = register_of(lane, i, value);
  }

  struct Share {
    const Words<4>* first;

    __device__ void decode(const Header&, int step, std::uint32_t (&a)[4]) const {
      const Words<4> words = first[32 * step];
      ASSAY_UNROLL
      for (int i = 0; i < 4; ++i) a[i] = words.at[i];
    }
  };
  __device__ Share read(int lane) const { return {&steps[0][lane]}; }
  __device__ static Header read_header(const std::byte*, int) { return {}; }
};

// Four of `kIq4Levels`, each plus 128.
template <int kFirst>
inline constexpr std::uint32_t kLevelBytes = [] {
  std::uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) bytes |= static_cast<std::uint32_t>(kIq4Levels[kFirst + i] + 128) << 8 * i;
  return bytes;
}();

// Those bytes for the four lowest nibbles.
__device__ inline std::uint32_t levels_of(std::uint32_t nibbles) {
  const std::uint32_t within = nibbles & 0x7777;
  return pick_bytes(pick_bytes(kLevelBytes<0>, kLevelBytes<4>, within),
                    pick_bytes(kLevelBytes<8>, kLevelBytes<12>, within), mask_and_set(nibbles >> 1, 0x4444, 0x3210));
}

template <DataType kType>
struct alignas(16) CodedUnit {
  static constexpr Half kHalf = Half::f16;
  static constexpr UnitLayout kLayout = layout_of(kType);
  static constexpr Form kForm = form_of(kType);
  static constexpr int kBits = kForm.coding.bits, kRun = kForm.coding.run, kRuns = kForm.runs();
  static constexpr int kZero = kForm.coding.table ? 128 : kForm.coding.zero, kLines = kForm.lines();
  static constexpr bool kTable = kForm.coding.table, kMinimums = kForm.coding.minimums, kNested = kForm.nested;

  // A code has its low bits in one plane and the rest in a second. Each half of a low word has a field for as many
  // registers as fit. A field of a high word serves the same field of several low words, so that they share its shifts.
  static constexpr int kLowBits = std::bit_floor(unsigned{kBits}), kHighBits = kBits - kLowBits;
  static constexpr int kFields = 16 / kLowBits, kLowsPerHigh = kLowBits / std::max(kHighBits, 1);
  static constexpr int kLowRun = std::min(kLowBits, 4), kHighRun = std::max(kHighBits, 1);
  using HeaderLines = Words<kForm.kinds()>;

  Words<kLowRun> low[kLowBits / kLowRun][32];
  std::uint32_t rest[32 * kHighBits + 8 * kLines];  // The high plane by lane, then the lines by pair of rows.

  __device__ void pack(int lane, const UnitSource& source, std::byte* header) {
    const auto own = [&](int row) -> const UnitRow& { return source.row<UnitRow>(row)[source.unit]; };
    std::uint32_t lows[kLowBits] = {}, highs[kHighRun] = {};
    ASSAY_UNROLL
    for (int i = 0; i < 16; ++i) {
      const std::uint32_t codes =
          register_of(lane, i, [&](int row, int column) -> std::uint32_t { return own(row).codes[column]; });
      const int word = i / kFields, place = i % kFields * kLowBits;
      // A table is looked up for four neighbouring nibbles at once, which are two whole registers.
      lows[word] |= kTable ? ((codes | codes >> 12) & 0xFF) << 2 * place : (codes & mask(kLowBits)) << place;
      highs[word / kLowsPerHigh] |= (codes >> kLowBits & mask(kHighBits)) << (place + word % kLowsPerHigh * kHighBits);
    }
    for (int i = 0; i < kLowBits; ++i) low[i / kLowRun][lane].at[i % kLowRun] = lows[i];
    for (int i = 0; i != kHighBits; ++i) rest[lane * kHighBits + i] = highs[i];

    const UnitRow &upper = own(lane / 4), &lower = own(lane / 4 + 8);
    const int line = lane % 4;
    if (line < kLines)
      rest[32 * kHighBits + lane / 4 * kLines + line] = upper.lines[line] | std::uint32_t{lower.lines[line]} << 16;
    if (kNested && source.unit % kUnitsPerBlock == 0 && line < (kMinimums ? 2 : 1))
      reinterpret_cast<HeaderLines*>(header)[lane / 4].at[line] = upper.header[line] | std::uint32_t{lower.header[line]}
                                                                                           << 16;
  }

  struct Share {
    Words<kLowRun> low[kLowBits / kLowRun];
    Words<kHighRun> high;
    Words<kLines> lines;

    __device__ void decode(const Header& header, int step, std::uint32_t (&a)[4]) const {
      const std::uint32_t scales = factors(header, step, 0), offsets = kMinimums ? factors(header, step, 1) : 0;
      ASSAY_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int index = 4 * step + i, place = kTable ? 0 : index % kFields * kLowBits % 8;
        a[i] = shift_and_scale(raised(index), raised_zero(place) + kZero * 0x10001U * (1 << place),
                               twice(scales, i % 2), kMinimums ? twice(offsets, i % 2) : 0);
      }
    }

    // A register's two codes, each added to the power of two whose unit is the code's lowest bit where it lies.
    __device__ std::uint32_t raised(int index) const {
      const int word = index / kFields, place = index % kFields * kLowBits, shift = place / 8 * 8;
      const std::uint32_t lows = low[word / kLowRun].at[word % kLowRun];
      if constexpr (kTable)
        return pick_bytes(levels_of(lows >> 2 * shift), raised_zero(0), index % 2 == 0 ? 0x5150 : 0x5352);
      if constexpr (kBits == 8) return pick_bytes(lows, raised_zero(0), index % 2 == 0 ? 0x5250 : 0x5351);
      const std::uint32_t result = mask_and_set(lows >> shift, mask(kLowBits) << place % 8, raised_zero(place % 8));
      if constexpr (kHighBits == 0) return result;
      const int lift = kLowBits - word % kLowsPerHigh * kHighBits - shift;
      const std::uint32_t highs = high.at[word / kLowsPerHigh];
      return mask_and_set(lift >= 0 ? highs << lift : highs >> -lift, mask(kHighBits) << (place % 8 + kLowBits),
                          result);
    }

    // The scales (kind 0) or the offsets of the lane's two rows.
    __device__ std::uint32_t factors(const Header& header, int step, int kind) const {
      const int index = kind * kRuns + 16 * step / kRun;
      if constexpr (!kNested) return lines.at[index];
      return dequantize(lines.at[index / 2], index % 2 == 0 ? 0x5250 : 0x5351, header.lines[kind]);
    }
  };

  __device__ Share read(int lane) const {
    Share share{};
    ASSAY_UNROLL
    for (int i = 0; i < kLowBits / kLowRun; ++i) share.low[i] = low[i][lane];
    if constexpr (kHighBits > 0) share.high = reinterpret_cast<const Words<kHighRun>*>(rest)[lane];
    share.lines = reinterpret_cast<const Words<kLines>*>(rest + 32 * kHighBits)[lane / 4];
    return share;
  }

  __device__ static Header read_header(const std::byte* header, int lane) {
    if constexpr (!kNested) return {};
    const HeaderLines lines = reinterpret_cast<const HeaderLines*>(header)[lane / 4];
    return {lines.at[0], lines.at[kMinimums ? 1 : 0]};
  }

  __device__ static constexpr std::uint32_t mask(int bits) { return ((1U << bits) - 1) * 0x10001; }
};

// Calls `use` with a tag for the type's unit. F32 has none: it is converted as it loads.
template <class Use>
void with_unit(DataType type, const Use& use) {
  if (type == DataType::f16) return use(std::type_identity<FloatUnit<DataType::f16>>{});
  if (type == DataType::bf16) return use(std::type_identity<FloatUnit<DataType::bf16>>{});
  with_block(type, [&](auto block) {
    using Unit = CodedUnit<decltype(block)::type::kType>;
    static_assert(sizeof(Unit) == Unit::kLayout.unit_bytes);
    use(std::type_identity<Unit>{});
  });
}

}  // namespace assay::cuda
