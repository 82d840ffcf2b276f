// Matrix products. A tile keeps the sums of some vectors of rows, for some tokens, in registers while it walks a panel
// once. Tiles of every shape do the same arithmetic for each output, so the token count cannot change a bit.
#include "backend/cpu/targets.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/product_kernels.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

#if HWY_TARGET & ASSAY_TARGETS
HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

inline constexpr hn::Repartition<std::uint8_t, FloatTag> u8;
inline constexpr hn::Repartition<std::int8_t, FloatTag> i8;
inline constexpr hn::Repartition<std::int16_t, FloatTag> i16;
using Codes = hn::Vec<decltype(u8)>;
using Ints = hn::Vec<decltype(i32)>;

constexpr bool kHasVnni = HWY_TARGET == HWY_AVX3_DL;
// Other x86 targets multiply bytes into 16-bit pairs, which hold only a few products before they must be widened.
constexpr bool kSumsInPairs = HWY_ARCH_X86 && !kHasVnni;

// How far ahead of a tile its weights are asked for, in bytes.
constexpr std::size_t kPrefetchDistance = 4096;

template <std::size_t kBytes>
HWY_INLINE void prefetch_ahead(const void* place) {
  ASSAY_UNROLL
  for (std::size_t line = 0; line < kBytes; line += 64) {
    __builtin_prefetch(static_cast<const char*>(place) + kPrefetchDistance + line, 0, 2);
  }
}

template <std::size_t kVectors, std::size_t kTokens>
struct Tile {
  Floats sums[kVectors][kTokens];
};

// Float weights.

HWY_INLINE Floats column_of(const PanelF32& block, std::size_t column, std::size_t row) {
  return load_floats(&block.values[column][row]);
}

HWY_INLINE Floats column_of(const PanelF16& block, std::size_t column, std::size_t row) {
  return load_floats(&block.values[column][row]);
}

HWY_INLINE Floats column_of(const PanelBf16& block, std::size_t column, std::size_t row) {
  const auto pairs = hn::BitCast(u32, hn::Load(hn::RebindToUnsigned<decltype(i16)>(), block.pairs[column / 2][row]));
  return hn::BitCast(f32, column % 2 == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(u32, 0xFFFF0000)));
}

template <class Block>
concept FloatBlock = Block::kColumns == 16;

template <bool kPrefetch, FloatBlock Block, std::size_t kVectors, std::size_t kTokens>
HWY_INLINE void add_block(Tile<kVectors, kTokens>& tile, const Block& block, std::size_t row, const InputCell* cells) {
  if (kPrefetch) prefetch_ahead<sizeof block / 2>(&block);
  if (kPrefetch) prefetch_ahead<sizeof block / 2>(reinterpret_cast<const char*>(&block) + sizeof block / 2);
  _Pragma("GCC unroll 1") for (std::size_t even = 0; even < Block::kColumns; even += 2) {
    ASSAY_UNROLL
    for (std::size_t odd = 0; odd < 2; ++odd) {
      Floats weights[kVectors];
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) weights[v] = column_of(block, even + odd, row + v * kLanes);
      ASSAY_UNROLL
      for (std::size_t t = 0; t < kTokens; ++t) {
        const Floats x = hn::Set(f32, cells[t].floats[even + odd]);
        ASSAY_UNROLL
        for (std::size_t v = 0; v < kVectors; ++v) tile.sums[v][t] = hn::MulAdd(weights[v], x, tile.sums[v][t]);
      }
    }
  }
}

// Quantised weights. A run is the columns of a block that share one scale.

struct RunQ8 {
  static constexpr std::size_t kQuads = 8, kQuadsPerPair = 1, kFirstQuad = 0;
  // Without VNNI, codes up to 255 would saturate a pair, so they get their sign back and need no other start.
  static constexpr bool kSigned = !kHasVnni;
  const PanelQ8& block;

  HWY_INLINE Codes codes(std::size_t quad, std::size_t row) const {
    const Codes stored = hn::Load(u8, block.codes[quad][row]);
    return kSigned ? hn::Xor(stored, hn::Set(u8, 0x80)) : stored;
  }
  HWY_INLINE Floats scales(std::size_t row) const { return load_floats(&block.scales[row]); }
  static std::int32_t start(const InputCell::Rounded& input) {
    return kSigned ? std::bit_cast<std::int32_t>(kRoundingShift) : input.q8_start;
  }
};

struct RunQ4 {
  static constexpr std::size_t kQuads = 8, kQuadsPerPair = 8, kFirstQuad = 0;  // 8 * 2 * 15 * 127 < 2^15
  static constexpr bool kSigned = false;
  const PanelQ4& block;

  HWY_INLINE Codes codes(std::size_t quad, std::size_t row) const {
    const auto both = hn::BitCast(u32, hn::Load(u8, block.nibbles[quad % 4][row]));
    return hn::BitCast(u8, hn::And(quad < 4 ? both : hn::ShiftRight<4>(both), hn::Set(u32, 0x0F0F0F0F)));
  }
  HWY_INLINE Floats scales(std::size_t row) const { return load_floats(&block.scales[row]); }
  static std::int32_t start(const InputCell::Rounded& input) { return input.q4_start; }
};

template <std::size_t kHalf>
struct RunQ6 {
  static constexpr std::size_t kQuads = 4, kQuadsPerPair = 2, kFirstQuad = 4 * kHalf;  // 2 * 2 * 63 * 127 < 2^15
  static constexpr bool kSigned = false;
  const PanelQ6& block;
  std::size_t run;

  HWY_INLINE Codes codes(std::size_t quad, std::size_t row) const {
    const auto plane = [&](std::size_t index)
                           HWY_ATTR { return hn::BitCast(u32, hn::Load(u8, block.runs[run].planes[index][row])); };
    if (quad < 3) return hn::BitCast(u8, hn::And(plane(quad), hn::Set(u32, 0x3F3F3F3F)));
    auto bits = hn::And(hn::ShiftRight<6>(plane(0)), hn::Set(u32, 0x03030303));
    bits = hn::OrAnd(bits, hn::ShiftRight<4>(plane(1)), hn::Set(u32, 0x0C0C0C0C));
    return hn::BitCast(u8, hn::OrAnd(bits, hn::ShiftRight<2>(plane(2)), hn::Set(u32, 0x30303030)));
  }
  HWY_INLINE Floats scales(std::size_t row) const {
    const auto small = hn::LoadU(hn::Rebind<std::int8_t, FloatTag>(), &block.sub_scales[run][row]);
    return hn::Mul(load_floats(&block.scales[row]), hn::ConvertTo(f32, hn::PromoteTo(i32, small)));
  }
  static std::int32_t start(const InputCell::Rounded& input) { return input.q6_starts[kHalf]; }
};

// Keeps a sum in its register and in its place in the order of work. GCC otherwise regroups exact integer sums, and
// spills what it computed early.
template <class Vector>
HWY_INLINE void pin(Vector& sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#else
  asm("" : "+w"(sum.raw));
#endif
}

template <class Run, std::size_t kVectors, std::size_t kTokens>
HWY_INLINE void add_run(Tile<kVectors, kTokens>& tile, const Run& run, std::size_t row, const InputCell* cells) {
  Ints dots[kVectors][kTokens];
  [[maybe_unused]] hn::Vec<decltype(i16)> pairs[kVectors][kTokens];
  ASSAY_UNROLL
  for (std::size_t step = 0; step < Run::kQuads; ++step) {
    const std::size_t quad = step / 2 + step % 2 * (Run::kQuads / 2);  // The two quads of one load come together.
    Codes codes[kVectors];
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) codes[v] = run.codes(quad, row + v * kLanes);
    ASSAY_UNROLL
    for (std::size_t t = 0; t < kTokens; ++t) {
      std::int32_t four = 0;
      std::memcpy(&four, &cells[t].rounded.codes[4 * (Run::kFirstQuad + quad)], sizeof four);
      const auto x = hn::BitCast(i8, hn::Set(i32, four));
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) {
        Ints& dot = dots[v][t];
        const auto weights = hn::BitCast(i8, codes[v]);
        if constexpr (kSumsInPairs) {
          const auto products = Run::kSigned
                                    ? hn::SatWidenMulPairwiseAdd(i16, hn::BitCast(u8, hn::Abs(weights)),
                                                                 hn::IfNegativeThenNegOrUndefIfZero(weights, x))
                                    : hn::SatWidenMulPairwiseAdd(i16, codes[v], x);
          pairs[v][t] = step % Run::kQuadsPerPair == 0 ? products : hn::Add(pairs[v][t], products);
          pin(pairs[v][t]);
          if ((step + 1) % Run::kQuadsPerPair != 0) continue;
          if (step < Run::kQuadsPerPair) dot = hn::Set(i32, Run::start(cells[t].rounded));
          dot = hn::Add(dot, hn::WidenMulPairwiseAdd(i32, pairs[v][t], hn::Set(i16, 1)));
        } else {
          if (step == 0) dot = hn::Set(i32, Run::start(cells[t].rounded));
          dot = kHasVnni ? hn::SumOfMulQuadAccumulate(i32, codes[v], x, dot)
                         : hn::SumOfMulQuadAccumulate(i32, weights, x, dot);
        }
        pin(dot);
      }
    }
  }
  Floats scales[kVectors];
  ASSAY_UNROLL
  for (std::size_t v = 0; v < kVectors; ++v) scales[v] = run.scales(row + v * kLanes);
  ASSAY_UNROLL
  for (std::size_t t = 0; t < kTokens; ++t) {
    const Floats step = hn::Set(f32, cells[t].rounded.step), unshift = hn::Set(f32, cells[t].rounded.unshift);
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      const Floats scaled = hn::MulAdd(hn::BitCast(f32, dots[v][t]), step, unshift);
      tile.sums[v][t] = hn::MulAdd(scaled, scales[v], tile.sums[v][t]);
    }
  }
}

template <bool kPrefetch, class AnyTile>
HWY_INLINE void add_block(AnyTile& tile, const PanelQ8& block, std::size_t row, const InputCell* cells) {
  if (kPrefetch) prefetch_ahead<sizeof block.scales>(block.scales);
  if (kPrefetch) prefetch_ahead<sizeof block.codes>(block.codes);
  add_run(tile, RunQ8{block}, row, cells);
}

template <bool kPrefetch, class AnyTile>
HWY_INLINE void add_block(AnyTile& tile, const PanelQ4& block, std::size_t row, const InputCell* cells) {
  if (kPrefetch) prefetch_ahead<sizeof block>(&block);
  add_run(tile, RunQ4{block}, row, cells);
}

template <bool kPrefetch, class AnyTile>
HWY_INLINE void add_block(AnyTile& tile, const PanelQ6& block, std::size_t row, const InputCell* cells) {
  if (kPrefetch) prefetch_ahead<offsetof(PanelQ6, runs)>(&block);
  _Pragma("GCC unroll 1") for (std::size_t run = 0; run < 16; run += 2, cells += kTokenGroup) {
    if (kPrefetch) prefetch_ahead<2 * sizeof(PanelQ6::Run)>(&block.runs[run]);
    add_run(tile, RunQ6<0>{block, run}, row, cells);
    add_run(tile, RunQ6<1>{block, run + 1}, row, cells);
  }
}

// Tile shapes, from the registers that a sum takes: one for float weights, and two for quantised ones.

template <class Block>
constexpr std::size_t kMostTokens = FloatBlock<Block> && kHas32Registers ? 12 : 6;

template <class Block>
constexpr std::size_t vectors_for(std::size_t tokens) {
  const std::size_t sums = (kHas32Registers ? 24 : 12) / (FloatBlock<Block> ? 1 : 2);
  return std::min(kPanelRows / kLanes, std::bit_floor(sums / tokens));
}

template <class Block, std::size_t kTokens>
HWY_NOINLINE void multiply_tokens(const Product& product, std::size_t first_token) {
  constexpr std::size_t kVectors = vectors_for<Block>(kTokens);
  constexpr std::size_t kCellsPerBlock = FloatBlock<Block> ? 1 : Block::kColumns / kInputBlock;
  const PackedMatrix& weights = product.weights;
  const std::size_t blocks = weights.panel_bytes / sizeof(Block), first_row = product.first_panel * kPanelRows;
  const std::size_t last_row = std::min(weights.rows, product.last_panel * kPanelRows);

  for (std::size_t row = first_row; row < last_row; row += kVectors * kLanes) {
    Tile<kVectors, kTokens> tile;
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      ASSAY_UNROLL
      for (std::size_t t = 0; t < kTokens; ++t) tile.sums[v][t] = hn::Zero(f32);
    }
    const auto* block = reinterpret_cast<const Block*>(weights.data + row / kPanelRows * weights.panel_bytes);
    const InputCell* cells = product.input + first_token;
    for (const Block* end = block + blocks; block < end; ++block, cells += kCellsPerBlock * kTokenGroup) {
      add_block<(kTokens < 6)>(tile, *block, kVectors * kLanes == kPanelRows ? 0 : row % kPanelRows, cells);
    }
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      const std::size_t place = row + v * kLanes;
      if (place >= last_row) break;
      float* output = product.output + first_token * product.output_stride + (place - first_row);
      // Adding -0 changes no sum.
      const Floats bias = product.bias ? load_floats(product.bias + place, last_row - place) : hn::Set(f32, -0.0F);
      ASSAY_UNROLL
      for (std::size_t t = 0; t < kTokens; ++t) {
        store_floats(hn::Add(tile.sums[v][t], bias), output + t * product.output_stride, last_row - place);
      }
    }
  }
}

template <class Block>
void multiply_blocks(const Product& product) {
  // Tiles of nearly equal size: 8 tokens go as 4 and 4, not as 6 and 2.
  const std::size_t tiles = (product.tokens + kMostTokens<Block> - 1) / kMostTokens<Block>;
  for (std::size_t tile = 0, first = 0; tile < tiles; ++tile) {
    const std::size_t tokens = (product.tokens - first) / (tiles - tile);
    with_constant<kMostTokens<Block>>(
        tokens, [&](auto count) HWY_ATTR { multiply_tokens<Block, count.value>(product, first); });
    first += tokens;
  }
}

void multiply(const Product& product) {
  switch (product.weights.type) {
    case DataType::f32:
      return multiply_blocks<PanelF32>(product);
    case DataType::f16:
      return multiply_blocks<PanelF16>(product);
    case DataType::bf16:
      return multiply_blocks<PanelBf16>(product);
    case DataType::q8_0:
      return multiply_blocks<PanelQ8>(product);
    case DataType::q4_0:
      return multiply_blocks<PanelQ4>(product);
    case DataType::q6_k:
      return multiply_blocks<PanelQ6>(product);
  }
}

}  // namespace

void fill_product_kernels(Kernels& table) { table.multiply = multiply; }

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
