// Attention over the paged cache, one tile of keys at a time for all the queries that share a KV head.
// A position that a query does not see never enters its sums, so stale pages may hold anything.
#include "backend/cpu/targets.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/attention_kernels.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

#if HWY_TARGET & ASSAY_TARGETS
HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

constexpr std::size_t kVectors = kHas32Registers ? 4 : 2;
constexpr std::size_t kStride = kVectors * kLanes;  // The keys, or the channels of V, that one pass covers.
static_assert(kKeyTile % kStride == 0 && kMaxQueries % kQueryGroup == 0);

struct Range {
  std::size_t first;
  std::size_t last;
  bool empty() const { return first >= last; }
};

template <class Element>
void store_as(const CachedHead& head, std::size_t width, std::size_t position, const float* key, const float* value) {
  Element* page = head.page<Element>(position);
  const std::size_t token = position % kPageTokens;
  for (std::size_t channel = 0; channel < width; channel += kLanes) {
    Element narrow[kLanes];
    store_floats(load_floats(key + channel), narrow);
    for (std::size_t i = 0; i < kLanes; ++i) page[(channel + i) * kPageTokens + token] = narrow[i];
    store_floats(load_floats(value + channel), page + (kPageTokens + token) * width + channel);
  }
}

void store(const CachedHead& head, std::size_t width, std::size_t position, const float* key, const float* value) {
  (head.type == DataType::f16 ? store_as<std::uint16_t> : store_as<float>)(head, width, position, key, value);
}

// Scores `kStride` keys from `first`. Those outside `seen` get the scores of some other key.
// `queries` is laid out as [channel][kQueryGroup].
template <class Element, std::size_t kQueries>
HWY_NOINLINE void score_keys(const Attention& op, const CachedHead& head, const float* queries, std::size_t first,
                             Range seen, float (*scores)[kKeyTile]) {
  const Element* keys[kVectors];
  Floats dots[kVectors][kQueries];
  ASSAY_UNROLL
  for (std::size_t v = 0; v < kVectors; ++v) {
    const std::size_t position = first + v * kLanes;
    keys[v] = head.page<Element>(std::clamp(position, seen.first, seen.last - 1)) + position % kPageTokens;
    ASSAY_UNROLL
    for (std::size_t q = 0; q < kQueries; ++q) dots[v][q] = hn::Zero(f32);
  }
  const std::size_t width = op.head_width;
  for (std::size_t channel = 0; channel < width; ++channel) {
    Floats column[kVectors];
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      column[v] = load_floats(keys[v] + channel * kPageTokens);
      // A decoding row reads the page once, from memory, and its values are next.
      if (kQueries < kQueryGroup && v * kLanes % kPageTokens == 0) {
        __builtin_prefetch(keys[v] + (width + channel) * kPageTokens, 0, 2);
      }
    }
    ASSAY_UNROLL
    for (std::size_t q = 0; q < kQueries; ++q) {
      const Floats x = hn::Set(f32, queries[channel * kQueryGroup + q]);
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) dots[v][q] = hn::MulAdd(x, column[v], dots[v][q]);
    }
  }
  const Floats scale = hn::Set(f32, op.scale);
  ASSAY_UNROLL
  for (std::size_t q = 0; q < kQueries; ++q) {
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      store_floats(hn::Mul(dots[v][q], scale), &scores[q][first % kKeyTile + v * kLanes]);
    }
  }
}

// Adds the values at `positions`, weighted, to `kCount` vectors of channels of each query's sums.
template <class Element, std::size_t kQueries, std::size_t kCount>
HWY_NOINLINE void weigh_channels(const CachedHead& head, std::size_t width, std::size_t channel, Range positions,
                                 const float (*weights)[kKeyTile], float* sums) {
  Floats totals[kCount][kQueries];
  ASSAY_UNROLL
  for (std::size_t q = 0; q < kQueries; ++q) {
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kCount; ++v) totals[v][q] = load_floats(sums + q * width + channel + v * kLanes);
  }
  for (std::size_t position = positions.first; position < positions.last;) {
    const std::size_t token = position % kPageTokens, count = std::min(kPageTokens - token, positions.last - position);
    const Element* values = head.page<Element>(position) + (kPageTokens + token) * width + channel;
    for (std::size_t key = position % kKeyTile, end = key + count; key < end; ++key, values += width) {
      Floats row[kCount];
      ASSAY_UNROLL
      for (std::size_t v = 0; v < kCount; ++v) row[v] = load_floats(values + v * kLanes);
      ASSAY_UNROLL
      for (std::size_t q = 0; q < kQueries; ++q) {
        const Floats weight = hn::Set(f32, weights[q][key]);
        ASSAY_UNROLL
        for (std::size_t v = 0; v < kCount; ++v) totals[v][q] = hn::MulAdd(weight, row[v], totals[v][q]);
      }
    }
    position += count;
  }
  ASSAY_UNROLL
  for (std::size_t q = 0; q < kQueries; ++q) {
    ASSAY_UNROLL
    for (std::size_t v = 0; v < kCount; ++v) store_floats(totals[v][q], sums + q * width + channel + v * kLanes);
  }
}

template <class Element, std::size_t kQueries>
void weigh_values(const CachedHead& head, std::size_t width, Range positions, const float (*weights)[kKeyTile],
                  float* sums) {
  if (positions.empty()) return;
  std::size_t channel = 0;
  for (; channel + kStride <= width; channel += kStride) {
    weigh_channels<Element, kQueries, kVectors>(head, width, channel, positions, weights, sums);
  }
  for (; channel < width; channel += kLanes) {
    weigh_channels<Element, kQueries, 1>(head, width, channel, positions, weights, sums);
  }
}

struct Softmax {
  float peak = -INFINITY;
  float total = 0;
};

// Turns the scores of the positions in `seen` into weights.
Softmax exponentiate(float* scores, Range seen) {
  const std::size_t first = seen.first % kKeyTile, last = first + (seen.last - seen.first);
  const std::size_t from = first / kSumLanes * kSumLanes, to = (last + kSumLanes - 1) / kSumLanes * kSumLanes;
  std::fill(scores + from, scores + first, -INFINITY);
  std::fill(scores + last, scores + to, -INFINITY);
  Floats peak = hn::Set(f32, -INFINITY);
  for (std::size_t i = from; i < to; i += kLanes) peak = hn::Max(peak, load_floats(scores + i));
  peak = hn::MaxOfLanes(f32, peak);
  LaneSum sum;
  for (std::size_t i = from; i < to; i += kSumLanes) {
    ASSAY_UNROLL
    for (std::size_t part = 0; part < kSumVectors; ++part) {
      const Floats weights = exponential(hn::Sub(load_floats(scores + i + part * kLanes), peak));
      store_floats(weights, scores + i + part * kLanes);
      sum.parts[part] = hn::Add(sum.parts[part], weights);
    }
  }
  return {hn::GetLane(peak), sum.fold()};
}

void merge(Softmax& all, float* sums, Softmax tile, const float* tile_sums, std::size_t width) {
  const float peak = std::max(all.peak, tile.peak);
  const Floats own = exponential(hn::Set(f32, all.peak - peak)), other = exponential(hn::Set(f32, tile.peak - peak));
  all = {peak, hn::GetLane(hn::MulAdd(hn::Set(f32, tile.total), other, hn::Mul(hn::Set(f32, all.total), own)))};
  for (std::size_t i = 0; i < width; i += kLanes) {
    store_floats(hn::MulAdd(load_floats(tile_sums + i), other, hn::Mul(load_floats(sums + i), own)), sums + i);
  }
}

// One group of queries, which start at `offset` in the scratch arrays, against the tile that starts at `tile`.
template <class Element, std::size_t kQueries>
void attend_tile(const Attention& op, const CachedHead& head, const Query* queries, std::size_t tile, Softmax* states,
                 AttentionScratch& scratch, std::size_t offset) {
  const std::size_t width = op.head_width;
  Range seen[kQueries];
  for (std::size_t q = 0; q < kQueries; ++q) {
    const std::size_t position = queries[q].position;
    seen[q] = {std::max(tile, first_visible(op, position)), std::min(tile + kKeyTile, position + 1)};
  }
  const Range by_any{seen[0].first, seen[kQueries - 1].last}, by_all{seen[kQueries - 1].first, seen[0].last};
  if (by_any.empty()) return;

  for (std::size_t first = by_any.first / kStride * kStride; first < by_any.last; first += kStride) {
    score_keys<Element, kQueries>(op, head, scratch.queries + offset, first, by_any, scratch.scores);
  }
  Softmax softmaxes[kQueries];
  for (std::size_t q = 0; q < kQueries; ++q) {
    if (!seen[q].empty()) softmaxes[q] = exponentiate(scratch.scores[q], seen[q]);
  }

  // Each query adds its positions in ascending order: those before the shared ones, the shared ones, then the rest.
  std::fill_n(scratch.tile_sums, kQueries * width, 0.0F);
  const auto weigh_alone = [&](std::size_t q, Range positions) HWY_ATTR {
    weigh_values<Element, 1>(head, width, positions, scratch.scores + q, scratch.tile_sums + q * width);
  };
  for (std::size_t q = 0; q < kQueries; ++q)
    weigh_alone(q, {seen[q].first, by_all.empty() ? seen[q].last : by_all.first});
  weigh_values<Element, kQueries>(head, width, by_all, scratch.scores, scratch.tile_sums);
  for (std::size_t q = 0; q < kQueries; ++q) {
    if (seen[q].empty()) continue;
    if (!by_all.empty()) weigh_alone(q, {by_all.last, seen[q].last});
    merge(states[q], scratch.sums + offset + q * width, softmaxes[q], scratch.tile_sums + q * width, width);
  }
}

template <class Element>
void attend_as(const Attention& op, const CachedHead& head, std::span<const Query> queries, AttentionScratch& scratch) {
  const std::size_t width = op.head_width, count = queries.size();
  for (std::size_t q = 0; q < count; ++q) {
    float* column = scratch.queries + q / kQueryGroup * kQueryGroup * width + q % kQueryGroup;
    for (std::size_t channel = 0; channel < width; ++channel) column[channel * kQueryGroup] = queries[q].input[channel];
  }
  std::fill_n(scratch.sums, count * width, 0.0F);
  Softmax states[kMaxQueries];

  const std::size_t first_tile = first_visible(op, queries.front().position) / kKeyTile * kKeyTile;
  for (std::size_t tile = first_tile; tile <= queries.back().position; tile += kKeyTile) {
    for (std::size_t q = 0; q < count; q += kQueryGroup) {
      with_constant<kQueryGroup>(count - q, [&](auto group) HWY_ATTR {
        attend_tile<Element, group.value>(op, head, &queries[q], tile, states + q, scratch, q * width);
      });
    }
  }
  for (std::size_t q = 0; q < count; ++q) {
    const Floats total = hn::Set(f32, states[q].total);
    for (std::size_t i = 0; i < width; i += kLanes) {
      store_floats(hn::Div(load_floats(scratch.sums + q * width + i), total), queries[q].output + i);
    }
  }
}

void attend(const Attention& op, const CachedHead& head, std::span<const Query> queries, AttentionScratch& scratch) {
  (head.type == DataType::f16 ? attend_as<std::uint16_t> : attend_as<float>)(op, head, queries, scratch);
}

}  // namespace

void fill_attention_kernels(Kernels& table) {
  table.store = store;
  table.attend = attend;
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
