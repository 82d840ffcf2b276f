// Attention over the paged cache, on tensor cores. A block takes up to 64 queries that share a KV head, 16 to a warp.
// Prefill and decode run the same code for a tile of keys, and merge tiles by the same `Merger`. The values of a head
// wider than 128 would fit neither shared memory nor the registers, so several blocks take a slice of them each.
#include "backend/cuda/intrinsics.cuh"

namespace assay::cuda {
namespace {

constexpr int kThreads = 2 * kBlockQueries;
constexpr int kPage = kPageTokens;

// The softmax of the tiles so far, before its division. Scores are in units of log 2.
struct Merger {
  float peak = -INFINITY;
  float total = 0;
  float own = 1;
  float other = 0;

  // A tile that the query does not see has the peak of minus infinity and the total 0, and changes nothing.
  __device__ void add_tile(float tile_peak, float tile_total) {
    const float new_peak = fmaxf(peak, tile_peak), base = new_peak == -INFINITY ? 0 : new_peak;
    own = power_of_two(peak - base);
    other = power_of_two(tile_peak - base);
    peak = new_peak;
    total = merge(total, tile_total);
  }

  // For one channel, after `add_tile`.
  __device__ float merge(float so_far, float of_tile) const { return fmaf(of_tile, other, so_far * own); }
};

// A tile of keys or values, in units that are laid out as those of a `PackedInput`. Heads narrower than kWidth are
// filled with zeros.
template <int kWidth>
struct Tile {
  Chunk<std::uint16_t> units[kWidth / kUnitColumns][kKeyTile * 8];

  __device__ Chunk<std::uint16_t>& at(unsigned key, unsigned chunk) {
    return units[chunk / 8][8 * key + (chunk % 8 ^ key % 8)];
  }
};

struct Range {
  int first;
  int last;  // Included.
};

__device__ inline Range visible_from(const AttentionLayer& layer, int position) {
  return {layer.window > 0 && position >= layer.window ? position + 1 - layer.window : 0, position};
}

// The keys (side 0) or values of a KV head, from one channel on.
struct Slice {
  int kv_head;
  int side;
  int first_channel;
};

// Each run of 16 threads fetches one page of a tile. Gives this thread's, or a neighbour in place of one that lies
// outside `seen`, and so may not exist.
__device__ inline PageId own_page(const PageId* pages, int tile, Range seen) {
  static_assert(kThreads == kKeyTile);
  return pages[static_cast<unsigned>(min(max(tile * kKeyTile + static_cast<int>(threadIdx.x), seen.first), seen.last)) /
               kPage];
}

// Positions outside `seen` become zeros: their places may hold anything.
template <int kWidth>
__device__ __forceinline__ void copy_tile(Tile<kWidth>& to, const AttentionLayer& layer, PageId page, int tile,
                                          Range seen, Slice slice) {
  constexpr unsigned kChunks = kWidth / 8;
  const unsigned first_key = threadIdx.x / kPage * kPage, member = threadIdx.x % kPage;
  const int start = tile * kKeyTile + first_key;
  const std::uint16_t* source = layer.key(page, slice.kv_head, 0) + slice.side * layer.value_offset();
  const auto for_each_chunk = [&](const auto& copy) {
    ASSAY_UNROLL
    for (unsigned first = 0; first < kPage * kChunks; first += kPage) {
      const unsigned key = first / kChunks + member / kChunks, chunk = first % kChunks + member % kChunks;
      copy(&to.at(key, chunk) + 8 * first_key, static_cast<int>(key),
           slice.first_channel + 8 * static_cast<int>(chunk));
    }
  };
  if (layer.width == kWidth && start >= seen.first && start + kPage - 1 <= seen.last) {
    for_each_chunk([&](void* place, int key, int channel) { copy_async(place, source + channel + key * kWidth); });
  } else {
    for_each_chunk([&](void* place, int key, int channel) {
      const bool wanted = start + key >= seen.first && start + key <= seen.last && channel < layer.width;
      copy_async(place, source + (wanted ? key * layer.width + channel : 0), wanted);
    });
  }
  commit_copies();
}

// A head's keys and values lie together in a page.
__device__ inline void prefetch_page(const AttentionLayer& layer, PageId page, int kv_head) {
  const auto start = [&](int head) {
    return layer.quantized ? reinterpret_cast<const std::byte*>(layer.blocks(page, head, 0))
                           : reinterpret_cast<const std::byte*>(layer.key(page, head, 0));
  };
  for (const std::byte* line = start(kv_head) + threadIdx.x % kPage * 128; line < start(kv_head + 1);
       line += kPage * 128)
    prefetch(line);
}

// For a Q8_0 cache, a thread takes a row. Each block's codes and the chunk with its scale go where its values will be.
template <int kWidth>
__device__ __forceinline__ void copy_codes(Tile<kWidth>& to, const AttentionLayer& layer, PageId page, int tile,
                                           Range seen, Slice slice) {
  const int position = tile * kKeyTile + threadIdx.x, token = threadIdx.x % kPage;
  const CacheBlock* blocks = layer.blocks(page, slice.kv_head, slice.side);
  ASSAY_UNROLL
  for (int i = 0; i < kWidth / 32; ++i) {
    const bool wanted = position >= seen.first && position <= seen.last && slice.first_channel + 32 * i < layer.width;
    const CacheBlock& block = blocks[wanted ? slice.first_channel / 32 + i : 0];
    copy_async(&to.at(threadIdx.x, 4 * i), block.codes[0][token], wanted);
    copy_async(&to.at(threadIdx.x, 4 * i + 1), block.codes[1][token], wanted);
    copy_async(&to.at(threadIdx.x, 4 * i + 2), &block.scales[token / 8 * 8], wanted);
  }
  commit_copies();
}

// Turns what this thread's `copy_codes` has brought into F16.
template <int kWidth>
__device__ __forceinline__ void expand_codes(Tile<kWidth>& tile) {
  ASSAY_UNROLL
  for (int i = 0; i < kWidth / 32; ++i) {
    const auto room = [&](int chunk) -> auto& {
      return reinterpret_cast<Chunk<std::uint32_t>&>(tile.at(threadIdx.x, 4 * i + chunk));
    };
    const Chunk<std::uint32_t> codes[2] = {room(0), room(1)};
    const std::uint32_t scales = pick_bytes(room(2).at[threadIdx.x % 8 / 2], 0, threadIdx.x % 2 == 0 ? 0x1010 : 0x3232);
    ASSAY_UNROLL
    for (int chunk = 0; chunk < 4; ++chunk) {
      Chunk<std::uint32_t> pairs;
      ASSAY_UNROLL
      for (int pair = 0; pair < 4; ++pair) {
        const std::uint32_t four = codes[chunk / 2].at[chunk % 2 * 2 + pair / 2];
        pairs.at[pair] = dequantize(four, pair % 2 == 0 ? 0x5150 : 0x5352, scales);
      }
      room(chunk) = pairs;
    }
  }
}

// Each of a lane's two queries.
struct LaneQuery {
  bool exists;
  int row;
  int head;
  Range seen;
};

// Turns a tile's scores into F16 weights, laid out as the left side of the product with V.
__device__ __forceinline__ void exponentiate(float (&scores)[kKeyTile / 8][4], float scale, int tile,
                                             const LaneQuery (&queries)[2], std::uint32_t (&weights)[kKeyTile / 16][4],
                                             float (&peaks)[2], float (&totals)[2]) {
  ASSAY_UNROLL
  for (int q = 0; q < 2; ++q) {
    const int lane_key = tile * kKeyTile + threadIdx.x % 4 * 2;
    const int first = queries[q].seen.first - lane_key, last = queries[q].seen.last - lane_key;
    if (first > 0 || last < kKeyTile - 7) {
      ASSAY_UNROLL
      for (int i = 0; i < kKeyTile / 4; ++i) {
        const int key = i / 2 * 8 + i % 2;
        if (key < first || key > last) scores[i / 2][2 * q + i % 2] = -INFINITY;
      }
    }
    float peak = -INFINITY, total = 0;
    ASSAY_UNROLL
    for (int n = 0; n < kKeyTile / 8; ++n) peak = fmaxf(peak, fmaxf(scores[n][2 * q], scores[n][2 * q + 1]));
    peak = fmaxf(peak, from_lane_xor(peak, 1));
    peaks[q] = fmaxf(peak, from_lane_xor(peak, 2)) * scale;
    const float shift = peaks[q] == -INFINITY ? 0 : -peaks[q];
    ASSAY_UNROLL
    for (int n = 0; n < kKeyTile / 8; ++n) {
      const float low = power_of_two(fmaf(scores[n][2 * q], scale, shift));
      const float high = power_of_two(fmaf(scores[n][2 * q + 1], scale, shift));
      total += low + high;
      weights[n / 2][n % 2 * 2 + q] = narrow_pair<Half::f16>(low, high);
    }
    totals[q] = sum_of_lanes<4>(total);
  }
}

__device__ inline void store_output(const AttentionJob& job, int row, int head, int channel, float low, float high,
                                    float total) {
  const float inverse = 1 / total;
  *reinterpret_cast<std::uint32_t*>(job.output.at(row, head * job.layer.width + channel)) =
      narrow_pair(job.output.half, low * inverse, high * inverse);
}

// A tile's result for one head: its sums, then its peak and its total.
__device__ inline float* partial_of(const AttentionJob& job, int item, int head) {
  return job.partials + (static_cast<std::size_t>(item) * job.layer.heads + head) * partial_floats(job.layer.width);
}

template <int kWidth>
__device__ __forceinline__ void fetch_tile(Tile<kWidth>& to, const AttentionLayer& layer, PageId page, int tile,
                                           Range seen, Slice slice) {
  if (layer.quantized) return copy_codes<kWidth>(to, layer, page, tile, seen, slice);
  copy_tile<kWidth>(to, layer, page, tile, seen, slice);
}

// The warp's 16 queries times each key.
template <bool kWarpgroups, int kWidth>
__device__ __forceinline__ void score(float (&scores)[kKeyTile / 8][4], const std::uint32_t (&queries)[kWidth / 16][4],
                                      Tile<kWidth>& keys) {
  const int lane = threadIdx.x % 32;
  if constexpr (kWarpgroups) fence_warpgroup();
  ASSAY_UNROLL
  for (int step = 0; step < kWidth / 16; ++step) {
    if constexpr (kWarpgroups) {
      start_warpgroup_mma<Half::f16>(scores, queries[step], keys.units[step / 4], step % 4);
    } else {
      ASSAY_UNROLL
      for (int n = 0; n < kKeyTile / 8; n += 2) {
        std::uint32_t b[4];
        load_matrices<false>(b, &keys.at(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2) + 64 * n);
        mma<Half::f16>(scores[n], queries[step], b[0], b[1]);
        mma<Half::f16>(scores[n + 1], queries[step], b[2], b[3]);
      }
    }
  }
  if constexpr (kWarpgroups) {
    commit_warpgroup();
    await_sums<0>(scores);
  }
}

// The weighted sums of one unit of the values.
template <bool kWarpgroups, int kWidth>
__device__ __forceinline__ void weigh(float (&sums)[8][4], const std::uint32_t (&weights)[kKeyTile / 16][4],
                                      Tile<kWidth>& values, int unit) {
  const int lane = threadIdx.x % 32;
  if constexpr (kWarpgroups) fence_warpgroup();
  ASSAY_UNROLL
  for (int step = 0; step < kKeyTile / 16; ++step) {
    if constexpr (kWarpgroups) {
      start_warpgroup_mma<Half::f16, true>(sums, weights[step], values.units[unit], step);
    } else {
      ASSAY_UNROLL
      for (int n = 0; n < 8; n += 2) {
        std::uint32_t b[4];
        load_matrices<true>(b, &values.at(lane % 16, 8 * unit + n + lane / 16) + 128 * step);
        mma<Half::f16>(sums[n], weights[step], b[0], b[1]);
        mma<Half::f16>(sums[n + 1], weights[step], b[2], b[3]);
      }
    }
  }
  if constexpr (kWarpgroups) {
    commit_warpgroup();
    await_sums<0>(sums);
  }
}

// The channels of the values that one block takes.
constexpr int slice_width(int width) { return width <= 128 ? width : 64; }

template <int kWidth, bool kOneTile, bool kWarpgroups>
__global__ void __launch_bounds__(kThreads) attention_kernel(AttentionJob job) {
  let_next_kernel_start();
  const AttentionLayer& layer = job.layer;
  constexpr int kSliceWidth = slice_width(kWidth), kSlices = kWidth / kSliceWidth;
  const int kv_head = blockIdx.x / kSlices, first_channel = blockIdx.x % kSlices * kSliceWidth;
  const AttentionItem item = job.items[blockIdx.y];
  const PageId* pages = job.pages + item.first_page;
  const int group = layer.heads / layer.kv_heads, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const auto seen_by = [&](int query) {
    if (layer.bidirectional) return Range{0, item.span_rows - 1};
    return visible_from(layer, item.first_position + (item.first_query + query) / group);
  };
  const Range seen{seen_by(0).first, seen_by(item.queries - 1).last};
  const int first_tile = kOneTile ? item.tile : seen.first / kKeyTile,
            last_tile = kOneTile ? item.tile : seen.last / kKeyTile;
  const bool works = item.queries > 0 && first_channel < layer.width;
  PageId page = works ? own_page(pages, first_tile, seen) : 0;
  if (kOneTile && works && first_channel == 0) prefetch_page(layer, page, kv_head);
  await_earlier_kernels();
  if (!works) return;

  auto& keys = *reinterpret_cast<Tile<kWidth>*>(shared_memory());
  auto& values = *reinterpret_cast<Tile<kSliceWidth>*>(&keys + 1);
  const auto fetch = [&](int side, int tile) {
    if (side == 0) return fetch_tile<kWidth>(keys, layer, page, tile, seen, {kv_head, 0, 0});
    fetch_tile<kSliceWidth>(values, layer, page, tile, seen, {kv_head, 1, first_channel});
  };
  fetch(0, first_tile);
  fetch(1, first_tile);

  const bool computes = kWarpgroups || 16 * warp < item.queries;
  LaneQuery queries[2];
  std::uint32_t left[kWidth / 16][4];
  ASSAY_UNROLL
  for (int q = 0; q < 2; ++q) {
    const int index = 16 * warp + 8 * q + lane / 4, query = item.first_query + index;
    queries[q] = {index < item.queries, item.first_row + query / group, kv_head * group + query % group,
                  seen_by(index)};
    const std::size_t start = (static_cast<std::size_t>(queries[q].row) * layer.heads + queries[q].head) * layer.width;
    ASSAY_UNROLL
    for (int i = 0; i < kWidth / 8; ++i) {
      const bool inside = queries[q].exists && 8 * i < layer.width;
      left[i / 2][i % 2 * 2 + q] =
          inside ? *reinterpret_cast<const std::uint32_t*>(layer.queries + start + 8 * i + lane % 4 * 2) : 0;
    }
  }

  Merger mergers[2];
  float sums[kSliceWidth / 8][4] = {};
  for (int tile = first_tile; tile <= last_tile; ++tile) {
    if (tile < last_tile) page = own_page(pages, tile + 1, seen);
    await_copies<1>();
    if (layer.quantized) expand_codes<kWidth>(keys);
    if constexpr (kWarpgroups) publish_writes();
    __syncthreads();
    float scores[kKeyTile / 8][4] = {};
    if (computes) score<kWarpgroups>(scores, left, keys);
    await_copies<0>();
    if (layer.quantized) expand_codes<kSliceWidth>(values);
    if constexpr (kWarpgroups) publish_writes();
    __syncthreads();
    if (tile < last_tile) fetch(0, tile + 1);

    if (computes) {
      std::uint32_t weights[kKeyTile / 16][4];
      float peaks[2], totals[2];
      exponentiate(scores, layer.scale * kLog2E, tile, queries, weights, peaks, totals);
      ASSAY_UNROLL
      for (int q = 0; q < 2; ++q) {
        mergers[q].add_tile(peaks[q], totals[q]);
        if (kOneTile && queries[q].exists && lane % 4 == 0 && first_channel == 0) {
          partial_of(job, blockIdx.y, queries[q].head)[layer.width] = peaks[q];
          partial_of(job, blockIdx.y, queries[q].head)[layer.width + 1] = totals[q];
        }
      }
      ASSAY_UNROLL
      for (int first = 0; first < kSliceWidth / 8; first += 8) {
        float part[8][4] = {};
        weigh<kWarpgroups>(part, weights, values, first / 8);
        ASSAY_UNROLL
        for (int i = 0; i < 32; ++i) {
          float& sum = sums[first + i / 4][i % 4];
          sum = kOneTile ? part[i / 4][i % 4] : mergers[i % 4 / 2].merge(sum, part[i / 4][i % 4]);
        }
      }
    }
    if (tile == last_tile) break;
    __syncthreads();
    fetch(1, tile + 1);
  }

  ASSAY_UNROLL
  for (int i = 0; i < kSliceWidth / 4; ++i) {
    const int q = i % 2, channel = first_channel + i / 2 * 8 + lane % 4 * 2;
    if (!queries[q].exists || channel >= layer.width) continue;
    const float low = sums[i / 2][2 * q], high = sums[i / 2][2 * q + 1];
    if constexpr (kOneTile) {
      partial_of(job, blockIdx.y, queries[q].head)[channel] = low;
      partial_of(job, blockIdx.y, queries[q].head)[channel + 1] = high;
    } else {
      store_output(job, queries[q].row, queries[q].head, channel, low, high, mergers[q].total);
    }
  }
}

// A block for each head of each row, and a thread for each two channels.
__global__ void __launch_bounds__(kMostHeadWidth / 2) merge_kernel(AttentionJob job) {
  let_next_kernel_start();
  const int row = blockIdx.x, head = blockIdx.y, channel = 2 * threadIdx.x, width = job.layer.width;
  const int first = job.first_items[row], last = job.first_items[row + 1];
  await_earlier_kernels();
  if (channel >= width) return;
  Merger merger;
  float low = 0, high = 0;
  // Loads go in batches, since each would otherwise wait out the cache's latency in turn.
  constexpr int kBatch = 8;
  for (int start = first; start < last; start += kBatch) {
    float loaded[kBatch][4];
    ASSAY_UNROLL
    for (int i = 0; i < 4 * kBatch; ++i) {
      loaded[i / 4][i % 4] = partial_of(job, min(start + i / 4, last - 1), head)[(i % 4 < 2 ? channel : width) + i % 2];
    }
    ASSAY_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (start + i >= last) break;
      merger.add_tile(loaded[i][2], loaded[i][3]);
      low = merger.merge(low, loaded[i][0]);
      high = merger.merge(high, loaded[i][1]);
    }
  }
  store_output(job, row, head, channel, low, high, merger.total);
}

template <int kWidth>
void attend_with(Device& device, const AttentionJob& job, int items, int rows) {
  constexpr int kSliceWidth = slice_width(kWidth);
  const Grid grid{job.layer.kv_heads * (kWidth / kSliceWidth), items, kThreads,
                  sizeof(Tile<kWidth>) + sizeof(Tile<kSliceWidth>)};
  const bool warpgroups = job.may_use_warpgroups && device.facts().has_warpgroups;
  if (job.partials == nullptr)
    return device.launch(warpgroups ? attention_kernel<kWidth, false, true> : attention_kernel<kWidth, false, false>,
                         grid, job);
  device.launch(warpgroups ? attention_kernel<kWidth, true, true> : attention_kernel<kWidth, true, false>, grid, job);
  device.launch(merge_kernel, {rows, job.layer.heads, kWidth / 2}, job);
}

}  // namespace

void attend(Device& device, const AttentionJob& job, int items, int rows) {
  const int width = job.layer.width;
  (width <= 64    ? attend_with<64>
   : width <= 128 ? attend_with<128>
                  : attend_with<kMostHeadWidth>)(device, job, items, rows);
}

}  // namespace assay::cuda
