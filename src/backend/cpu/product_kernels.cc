// Matrix products. A tile keeps the sums of some vectors of rows, for some tokens, in registers while it walks along a
// panel. Tiles of every shape do the same arithmetic for each output, so the token count cannot change a bit.
#include "backend/cpu/targets.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/product_kernels.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/forms-inl.h"

#if HWY_TARGET & ASSAY_TARGETS
HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

template <std::size_t kVectors, std::size_t kTokens>
struct Tile {
  HWY_INLINE Tile() = default;  // An implicit one would lack the target's features, which NEON's vectors need.
  Floats sums[kVectors][kTokens];
};

template <DataType kType, std::size_t kVectors, std::size_t kTokens>
HWY_INLINE void add_floats(Tile<kVectors, kTokens>& tile, Group group, std::size_t row, const InputCell* cells) {
  ASSAY_ROLLED
  for (std::size_t even = 0; even < FloatForm<kType>::kGroupColumns;
       even += 2, group = group.from(FloatForm<kType>::kPlanes / 8)) {
    ASSAY_UNROLL
    for (std::size_t odd = 0; odd < 2; ++odd) {
      Floats weights[kVectors];
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) weights[v] = float_column<kType>(group, odd, row + v * kLanes);
      ASSAY_UNROLL
      for (std::size_t t = 0; t < kTokens; ++t) {
        const Floats x = hn::Set(f32, cells[t].floats[even + odd]);
        ASSAY_UNROLL
        for (std::size_t v = 0; v < kVectors; ++v) tile.sums[v][t] = hn::MulAdd(weights[v], x, tile.sums[v][t]);
      }
    }
  }
}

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

// The same four bytes in every lane.
HWY_INLINE Codes broadcast_quad(const void* bytes) {
  std::int32_t four = 0;
  std::memcpy(&four, bytes, sizeof four);
  return hn::BitCast(u8, hn::Set(i32, four));
}

HWY_INLINE auto split_products(Codes codes, const InputCell::Split& input, std::size_t quad) {
  const auto weights = hn::BitCast(i8, hn::Xor(codes, broadcast_quad(&input.flips[4 * quad])));
  return hn::SatWidenMulPairwiseAdd(i16, broadcast_quad(&input.magnitudes[4 * quad]), weights);
}

// The integer sums of one run of a group.
template <class Form, std::size_t kRun, std::size_t kVectors, std::size_t kTokens>
HWY_INLINE void multiply_run(Ints (&dots)[kVectors][kTokens], Group group, std::size_t row, const InputCell* cells,
                             const InputCell* splits) {
  using Reader = Coded<Form>;
  [[maybe_unused]] hn::Vec<decltype(i16)> pairs[kVectors][kTokens];
  for_each_index<Reader::kRunQuads>([&](auto index) ASSAY_INLINED {
    constexpr std::size_t kStep = index.value, kQuads = Reader::kRunQuads;
    constexpr std::size_t kQuad =
        kRun * kQuads + kStep / 2 + kStep % 2 * (kQuads / 2);  // Those of one load come together.
    Codes codes[kVectors];
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) codes[v] = Reader::template codes_of<kQuad>(group, row + v * kLanes);
    ASSAY_UNROLL
    for (std::size_t t = 0; t < kTokens; ++t) {
      const auto x = hn::BitCast(i8, broadcast_quad(&cells[t].rounded.codes[4 * kQuad]));
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) {
        Ints& dot = dots[v][t];
        if constexpr (kSumsInPairs) {
          const auto products = Reader::kSplit ? split_products(codes[v], splits[t].split, kQuad)
                                               : hn::SatWidenMulPairwiseAdd(i16, codes[v], x);
          pairs[v][t] = kStep % Reader::kQuadsPerPair == 0 ? products : hn::Add(pairs[v][t], products);
          pin(pairs[v][t]);
          if ((kStep + 1) % Reader::kQuadsPerPair != 0) continue;
          if (kStep < Reader::kQuadsPerPair) dot = hn::Set(i32, Reader::start_of(cells[t].rounded, kRun));
          dot = hn::Add(dot, hn::WidenMulPairwiseAdd(i32, pairs[v][t], hn::Set(i16, 1)));
        } else {
          if (kStep == 0) dot = hn::Set(i32, Reader::start_of(cells[t].rounded, kRun));
          dot = kHasVnni ? hn::SumOfMulQuadAccumulate(i32, codes[v], x, dot)
                         : hn::SumOfMulQuadAccumulate(i32, hn::BitCast(i8, codes[v]), x, dot);
        }
        pin(dot);
      }
    }
  });
}

// `first_run` is the place of the group's first run in the block that `scales` are of.
template <class Form, std::size_t kVectors, std::size_t kTokens>
HWY_INLINE void add_codes(Tile<kVectors, kTokens>& tile, Group group, const typename Form::Scales& scales,
                          std::size_t first_run, std::size_t row, const InputCell* cells, const InputCell* splits) {
  using Reader = Coded<Form>;
  for_each_index<Reader::kRuns>([&](auto run) ASSAY_INLINED {
    if (run > 0) asm("" : "+r"(cells));  // Else GCC keeps the first run's broadcasts, on the stack.
    Ints dots[kVectors][kTokens];
    multiply_run<Form, run.value>(dots, group, row, cells, splits);
    Floats factors[kVectors];
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v)
      factors[v] = Reader::template scales_of<0>(scales, first_run + run, row + v * kLanes);
    ASSAY_UNROLL
    for (std::size_t t = 0; t < kTokens; ++t) {
      const Floats step = hn::Set(f32, cells[t].rounded.step), unshift = hn::Set(f32, cells[t].rounded.unshift);
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) {
        const Floats scaled = hn::MulAdd(hn::BitCast(f32, dots[v][t]), step, unshift);
        tile.sums[v][t] = hn::MulAdd(scaled, factors[v], tile.sums[v][t]);
      }
    }
    if constexpr (Form::kCoding.minimums) {
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v)
        factors[v] = Reader::template scales_of<1>(scales, first_run + run, row + v * kLanes);
      ASSAY_UNROLL
      for (std::size_t t = 0; t < kTokens; ++t) {
        const Floats total = hn::Set(f32, Reader::total_of(cells[t].rounded, run));
        ASSAY_UNROLL
        for (std::size_t v = 0; v < kVectors; ++v) {
          Floats& sum = tile.sums[v][t];
          sum = Form::kBlockRuns == 1 ? hn::MulAdd(total, factors[v], sum) : hn::NegMulAdd(total, factors[v], sum);
        }
      }
    }
  });
}

// Asks for the scales of the group at `index`: an equal share of those that are a block further on.
template <class Form>
HWY_INLINE void prefetch_scales(const PackedMatrix& weights, std::size_t index) {
  if constexpr (is_quantized(Form::kType)) {
    constexpr std::size_t kShare = sizeof(typename Form::Scales) / Form::kBlockGroups;
    const auto* scales =
        reinterpret_cast<const char*>(&weights.scales<Form>(0)) + (index + Form::kBlockGroups) * kShare;
    ASSAY_UNROLL
    for (std::size_t line = 0; line < kShare; line += 64) __builtin_prefetch(scales + line);
  }
}

// Asks for the tile's own rows of the group that is `kAhead` further on.
template <class Form, Layout kLayout, std::size_t kRows, std::size_t kAhead>
HWY_INLINE void prefetch_group(Group group, std::size_t row) {
  group.first_plane += kAhead * group_strips_of<Form>(kLayout) * sizeof(Strip);
  ASSAY_UNROLL
  for (std::size_t plane = 0; plane < Form::kPlanes; ++plane) {
    ASSAY_UNROLL
    for (std::size_t line = 0; line < 4 * kRows; line += 64) {
      // In one stream they must stay in rising order, which the CPU's own prefetcher follows.
      if constexpr (kLayout == Layout::by_group) asm volatile("" : "+r"(group.first_plane));
      __builtin_prefetch(group.plane(plane) + 4 * row + line);
    }
  }
}

// Tile shapes, from the registers that a sum takes: one for float weights, and two for quantised ones.
// With 16 registers, a quantised tile is faster when two vectors share each broadcast of the input, even though its
// float sums then wait on the stack. Q8_0 has two broadcasts for each token and nothing to unpack, so four share them.

template <class Form>
constexpr bool kTallTiles = !kHas32Registers && Form::kType == DataType::q8_0;

template <class Form>
constexpr std::size_t kMostTokens = kTallTiles<Form>            ? 2
                                    : is_quantized(Form::kType) ? (kHas32Registers ? 6 : 4)
                                                                : (kHas32Registers ? 12 : 6);

template <class Form>
constexpr std::size_t vectors_for(std::size_t tokens) {
  if (kTallTiles<Form>) return kPanelRows / kLanes;
  const std::size_t sums = (kHas32Registers ? 24 : 12) / (is_quantized(Form::kType) ? 2 : 1);
  return std::clamp(std::bit_floor(sums / tokens), std::size_t{2}, kPanelRows / kLanes);
}

// Up to this many tokens, one tile covers all the rows of a panel.
constexpr std::size_t kTokensOfWholeRows = (kHas32Registers ? 12 : 6) * kLanes / kPanelRows;

using Sums = float[kPanelRows];  // Of one token.

constexpr std::size_t kStretchGroups = 8;

// Whether the tiles that take turns on a stretch each fetch a part of the next. If the first fetches it all, the memory
// idles during the others: with 16 registers those are many and slow, and one stream is too slow to make up for them.
constexpr bool shares_prefetching(Layout layout) { return !kHas32Registers || layout == Layout::by_group; }

// In groups: 768 bytes of each plane, or 5 kB of one stream. Tiles that share the prefetching must also look past the
// stretch that they are all in.
template <class Form>
constexpr std::size_t prefetch_distance(Layout layout, std::size_t tokens) {
  const std::size_t least = layout == Layout::by_plane ? 6 : 40 / Form::kPlanes;
  return tokens > 1 && shares_prefetching(layout) ? std::max(least, kStretchGroups) : least;
}

// Some groups of a panel, for the tokens of one tile.
struct Stretch {
  std::size_t first_group;
  std::size_t last_group;
  const InputCell* cells;
  Sums* sums;
  bool begins_panel;        // Else the sums go on from `sums`.
  std::uint8_t prefetches;  // Bit i is for the groups whose index is i modulo 8.
};

template <class Form, Layout kLayout, std::size_t kTokens>
HWY_NOINLINE void add_stretch(const PackedMatrix& matrix, const Stretch& given) {
  constexpr std::size_t kVectors = vectors_for<Form>(kTokens);
  constexpr std::size_t kAhead = prefetch_distance<Form>(kLayout, kTokens);
  PackedMatrix weights = matrix;
  // The same values, as constants.
  weights.group_strips = group_strips_of<Form>(kLayout);
  if (kLayout == Layout::by_group) weights.plane_strips = 1;
  const Stretch stretch = given;
  for (std::size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    Tile<kVectors, kTokens> tile;
    ASSAY_UNROLL
    for (std::size_t i = 0; i < kVectors * kTokens; ++i) {
      const float* sums = &stretch.sums[i / kVectors][row + i % kVectors * kLanes];
      tile.sums[i % kVectors][i / kVectors] = stretch.begins_panel ? hn::Zero(f32) : load_floats(sums);
    }
    const InputCell* cells = stretch.cells;
    ASSAY_ROLLED
    for (std::size_t index = stretch.first_group; index < stretch.last_group; ++index, cells += kTokenGroup) {
      Group group{weights.strip(0, index).bytes[0], weights.plane_strips * sizeof(Strip)};
      asm("" : "+r"(group.first_plane));  // Else GCC steps a pointer for each plane, and runs out of registers.
      // Else it keeps the offset of each vector of each plane, on the stack.
      if constexpr (kTallTiles<Form>) asm("" : "+r"(group.first_plane), "+r"(group.plane_bytes));
      if ((stretch.prefetches >> index % 8 & 1) != 0) {
        prefetch_group<Form, kLayout, kVectors * kLanes, kAhead>(group, row);
        if (row == 0) prefetch_scales<Form>(weights, index + kAhead);
      }
      if constexpr (is_quantized(Form::kType)) {
        add_codes<Form>(tile, group, weights.scales<Form>(index), index % Form::kBlockGroups * Coded<Form>::kRuns, row,
                        cells, cells + PackedInput::split_offset(weights.columns));
      } else {
        add_floats<Form::kType>(tile, group, row, cells);
      }
    }
    ASSAY_UNROLL
    for (std::size_t i = 0; i < kVectors * kTokens; ++i) {
      store_floats(tile.sums[i % kVectors][i / kVectors], &stretch.sums[i / kVectors][row + i % kVectors * kLanes]);
    }
  }
}

void write_panel(const Product& product, std::size_t panel, std::size_t first_token, std::size_t tokens,
                 const Sums* sums) {
  const std::size_t first_row = panel * kPanelRows, count = std::min(kPanelRows, product.weights.rows - first_row);
  for (std::size_t row = 0; row < count; row += kLanes) {
    // Adding -0 changes no sum.
    const Floats bias = product.bias ? load_floats(product.bias + first_row + row, count - row) : hn::Set(f32, -0.0F);
    float* output =
        product.output + first_token * product.output_stride + (panel - product.first_panel) * kPanelRows + row;
    for (std::size_t token = 0; token < tokens; ++token, output += product.output_stride) {
      store_floats(hn::Add(load_floats(&sums[token][row]), bias), output, count - row);
    }
  }
}

// One form's kernels, by the tokens of a tile.
using TileKernels = std::span<void (*const)(const PackedMatrix&, const Stretch&)>;

template <class Form, Layout kLayout, std::size_t... kIndex>
TileKernels kernels_of(std::index_sequence<kIndex...>) {
  static constexpr void (*kKernels[])(const PackedMatrix&,
                                      const Stretch&) = {add_stretch<Form, kLayout, kIndex + 1>...};
  return kKernels;
}

void multiply(const Product& product) {
  const PackedMatrix& weights = product.weights;
  const TileKernels kernels = with_form(weights.type, [&]<class Form>(Form) {
    constexpr auto kTiles = std::make_index_sequence<kMostTokens<Form>>();
    if constexpr (kHasVnni) {
      if (weights.layout == Layout::by_group) return kernels_of<Form, Layout::by_group>(kTiles);
    }
    return kernels_of<Form, Layout::by_plane>(kTiles);
  });
  // Tiles of nearly equal size: 8 tokens go as 4 and 4, not as 6 and 2.
  const std::size_t tiles = (product.tokens + kernels.size() - 1) / kernels.size(), groups = weights.panel_groups;
  std::size_t starts[kTokenGroup + 1];
  for (std::size_t tile = 0; tile <= tiles; ++tile) starts[tile] = tile * product.tokens / tiles;
  alignas(64) Sums sums[kTokenGroup];

  if (product.cached) {
    // A tile's input stays in the L1 cache while the panels pass.
    for (std::size_t tile = 0; tile < tiles; ++tile) {
      const std::size_t tokens = starts[tile + 1] - starts[tile];
      for (std::size_t panel = product.first_panel; panel < product.last_panel; ++panel) {
        kernels[tokens - 1](weights,
                            {panel * groups, (panel + 1) * groups, product.input + starts[tile], sums, true, 0});
        write_panel(product, panel, starts[tile], tokens, sums);
      }
    }
    return;
  }
  // All tiles take turns on a short stretch, so that the memory fetches the next while they compute.
  std::uint8_t prefetches[kTokenGroup] = {};
  for (std::size_t bit = 0; bit < 8; ++bit)
    prefetches[shares_prefetching(weights.layout) ? bit % tiles : 0] |= static_cast<std::uint8_t>(1U << bit);
  const std::size_t stride = tiles == 1 && product.tokens <= kTokensOfWholeRows ? groups : kStretchGroups;
  for (std::size_t panel = product.first_panel; panel < product.last_panel; ++panel) {
    for (std::size_t done = 0; done < groups; done += stride) {
      const std::size_t first = panel * groups + done, last = first + std::min(stride, groups - done);
      for (std::size_t tile = 0; tile < tiles; ++tile) {
        const InputCell* cells = product.input + done * kTokenGroup + starts[tile];
        kernels[starts[tile + 1] - starts[tile] - 1](
            weights, {first, last, cells, sums + starts[tile], done == 0, prefetches[tile]});
      }
    }
    write_panel(product, panel, 0, product.tokens, sums);
  }
}

}  // namespace

void fill_product_kernels(Kernels& table) {
  table.multiply = multiply;
  table.reads_by_group = kHasVnni;
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
