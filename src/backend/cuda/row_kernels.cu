// The kernels that work on one row by itself.
#include <algorithm>
#include <bit>

#include "backend/cuda/activation.cuh"
#include "program/portable_math.h"

namespace assay::cuda {
namespace {

constexpr int kNormThreads = 512;

// Every thread gets the same bits. `partials` has a float for each warp, and is not used for anything else.
__device__ float sum_of_block(float value, float* partials) {
  value = sum_of_lanes<32>(value);
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  return sum_of_lanes<32>(threadIdx.x % 32 < blockDim.x / 32 ? partials[threadIdx.x % 32] : 0);
}

// A block for each row, and `kRounds` runs of four columns for each thread.
template <int kRounds>
__global__ void __launch_bounds__(kNormThreads) norm_kernel(Normalization job) {
  let_next_kernel_start();
  const auto for_each_quad = [&](const auto& use) {
    ASSAY_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      const int column = 4 * (round * blockDim.x + threadIdx.x);
      if (column < job.width) use(round, column);
    }
  };
  Quad x[kRounds], scales[kRounds];
  for_each_quad([&](int round, int column) { scales[round] = load_quad(job.scale + column); });
  await_earlier_kernels();

  const std::size_t row =
      static_cast<std::size_t>(job.picks != nullptr ? job.picks[blockIdx.x] : blockIdx.x) * job.width;
  // All loads come before the first store, which they would otherwise wait for.
  Quad right[kRounds] = {};
  for_each_quad([&](int round, int column) {
    x[round] = load_quad(job.left + row + column);
    if (job.right != nullptr) right[round] = load_quad(job.right + row + column);
  });
  float total = 0, squares = 0;
  for_each_quad([&](int round, int column) {
    ASSAY_UNROLL
    for (int i = 0; i < 4; ++i) total += x[round].at[i] += right[round].at[i];
    if (job.sum != nullptr) *reinterpret_cast<Quad*>(job.sum + row + column) = x[round];
  });
  auto* partials = reinterpret_cast<float*>(shared_memory());
  const float mean =
      job.kind == NormKind::layer ? sum_of_block(total, partials + 32) / static_cast<float>(job.width) : 0;
  for_each_quad([&](int round, int) {
    ASSAY_UNROLL
    for (int i = 0; i < 4; ++i) squares = fmaf(x[round].at[i] - mean, x[round].at[i] - mean, squares);
  });
  const float factor = 1 / sqrtf(sum_of_block(squares, partials) / static_cast<float>(job.width) + job.epsilon);

  for_each_quad([&](int round, int column) {
    Quad y = job.bias != nullptr ? load_quad(job.bias + column) : Quad{};
    ASSAY_UNROLL
    for (int i = 0; i < 4; ++i) y.at[i] += (x[round].at[i] - mean) * factor * scales[round].at[i];
    if (job.unrounded != nullptr) {
      *reinterpret_cast<Quad*>(job.unrounded + static_cast<std::size_t>(blockIdx.x) * job.width + column) = y;
    }
    if (job.output.data == nullptr) return;
    *reinterpret_cast<Words<2>*>(job.output.at(blockIdx.x, column)) = {narrow_pair(job.output.half, y.at[0], y.at[1]),
                                                                       narrow_pair(job.output.half, y.at[2], y.at[3])};
  });
}

__global__ void rotations_kernel(Rotations job) {
  let_next_kernel_start();
  await_earlier_kernels();
  const int pair = threadIdx.x;
  if (pair >= job.pairs) return;
  const Rotation rotation =
      portable_rotation(static_cast<float>(job.rows[blockIdx.x].position) * job.frequencies[pair]);
  float* table = job.table + blockIdx.x * 2 * job.pairs;
  table[pair] = rotation.cosine * job.magnitude;
  table[job.pairs + pair] = rotation.sine * job.magnitude;
}

constexpr int kHeadsPerBlock = 4;

// A lane's channel of a head, and what RoPE mixes it with. Loads wait for no condition, so that all run at once: a lane
// past the head's end takes channel 0, and one that does not turn is its own partner.
struct Channel {
  bool inside;
  bool turns;
  bool leads;
  int own;
  int partner;

  __device__ Channel(int round, int width, int pairs) {
    const int channel = threadIdx.x % 32 + 32 * round;
    inside = channel < width;
    turns = channel < 2 * pairs;
    leads = channel < pairs;
    own = inside ? channel : 0;
    partner = !turns ? own : leads ? channel + pairs : channel - pairs;
  }
};

// Gives the lane's channels of one head: `lane`, `lane + 32` and so on. It waits for earlier kernels, and calls
// `load_more` before it needs what it has loaded.
template <int kHeadRounds, class LoadMore>
__device__ __forceinline__ void transform_head(const HeadPreparation::Source& source, int row, std::size_t start,
                                               int width, float (&out)[kHeadRounds], const LoadMore& load_more) {
  const auto for_each_channel = [&](const auto& use) {
    ASSAY_UNROLL
    for (int i = 0; i < kHeadRounds; ++i) use(i, Channel(i, width, source.pairs));
  };
  float scales[kHeadRounds][2], partners[kHeadRounds], cosines[kHeadRounds] = {}, sines[kHeadRounds] = {};
  for_each_channel([&](int i, Channel channel) {
    scales[i][0] = source.norm_scale != nullptr ? source.norm_scale[channel.own] : 1;
    scales[i][1] = source.norm_scale != nullptr ? source.norm_scale[channel.partner] : 1;
  });
  await_earlier_kernels();
  const float *values = source.values + start, *rotations = source.rotations + row * 2 * source.pairs;
  for_each_channel([&](int i, Channel channel) {
    out[i] = values[channel.own];
    partners[i] = values[channel.partner];
    if (!channel.turns) return;
    cosines[i] = rotations[min(channel.own, channel.partner)];
    sines[i] = rotations[max(channel.own, channel.partner)];
  });
  load_more();

  float squares = 0;
  for_each_channel([&](int i, Channel channel) { squares = channel.inside ? fmaf(out[i], out[i], squares) : squares; });
  const float factor = source.norm_scale != nullptr
                           ? 1 / sqrtf(sum_of_lanes<32>(squares) / static_cast<float>(width) + source.epsilon)
                           : 1;
  for_each_channel([&](int i, Channel channel) {
    const float own = out[i] * scales[i][0], partner = partners[i] * scales[i][1];
    out[i] = (channel.turns ? fmaf(channel.leads ? -partner : partner, sines[i], own * cosines[i]) : own) * factor;
    if (source.tapped != nullptr && channel.inside) source.tapped[start + channel.own] = out[i];
  });
}

template <int kHeadRounds>
__device__ __forceinline__ void store_head(std::uint16_t* to, int width, const float (&values)[kHeadRounds]) {
  ASSAY_UNROLL
  for (int i = 0; i < kHeadRounds; ++i) {
    const int channel = threadIdx.x % 32 + 32 * i;
    if (channel < width) to[channel] = narrow_pair<Half::f16>(values[i], 0);
  }
}

// As `encode` does. Each round of a warp is one block.
template <int kHeadRounds>
__device__ __forceinline__ void encode_head(CacheBlock* to, int token, int width, const float (&values)[kHeadRounds]) {
  const int lane = threadIdx.x % 32;
  ASSAY_UNROLL
  for (int i = 0; i < kHeadRounds; ++i) {
    if (32 * i >= width) break;
    // Magnitudes order as their bits do, with NaN above infinity.
    int largest = std::bit_cast<int>(values[i]) & 0x7FFFFFFF;
    ASSAY_UNROLL
    for (int mask = 16; mask > 0; mask /= 2) largest = max(largest, from_lane_xor(largest, mask));
    const float scale = std::bit_cast<float>(largest) / 127, inverse = 1 / scale;
    const bool usable = scale < INFINITY && inverse < INFINITY;
    to[i].codes[lane / 16][token][lane % 16] = 128 + (usable ? static_cast<int>(roundf(values[i] * inverse)) : 0);
    if (lane == 0) to[i].scales[token] = narrow_pair<Half::f16>(scale, 0);
  }
}

// A warp for each query head, and for each KV head.
template <int kHeadRounds>
__global__ void __launch_bounds__(32 * kHeadsPerBlock) heads_kernel(const __grid_constant__ HeadPreparation job) {
  let_next_kernel_start();
  const AttentionLayer& layer = job.layer;
  const int row = blockIdx.x, head = blockIdx.y * kHeadsPerBlock + threadIdx.x / 32, kv_head = head - layer.heads;
  if (kv_head >= layer.kv_heads) return;
  const RowFacts facts = job.rows[row];
  const bool is_query = kv_head < 0;
  const std::size_t start =
      (static_cast<std::size_t>(row) * (is_query ? layer.heads : layer.kv_heads) + (is_query ? head : kv_head)) *
      layer.width;
  float turned[kHeadRounds], values[kHeadRounds] = {};
  transform_head(is_query ? job.query : job.key, row, start, layer.width, turned, [&] {
    if (is_query) return;
    ASSAY_UNROLL
    for (int i = 0; i < kHeadRounds; ++i) values[i] = job.values[start + Channel(i, layer.width, 0).own];
  });
  if (is_query) return store_head(layer.queries + start, layer.width, turned);

  // A tensor core multiplies a masked value by 0, so the cache must hold finite values only. One that overflows is
  // stored as 0 and turns its key into NaN, which reaches just the rows that see it.
  // In Q8_0 the limit is that for 127 times the rounded scale.
  const float limit = layer.quantized ? 65500 : 65504;
  ASSAY_UNROLL
  for (int i = 0; i < kHeadRounds; ++i) {
    if (fabsf(values[i]) <= limit) continue;
    values[i] = 0;
    turned[i] = NAN;
  }
  const PageId page = layer.in_window_pool ? facts.window_page : facts.page;
  if (layer.quantized) {
    const int token = facts.position % static_cast<int>(kPageTokens);
    encode_head(layer.blocks(page, kv_head, 0), token, layer.width, turned);
    return encode_head(layer.blocks(page, kv_head, 1), token, layer.width, values);
  }
  std::uint16_t* key = layer.key(page, kv_head, facts.position);
  store_head(key, layer.width, turned);
  store_head(key + layer.value_offset(), layer.width, values);
}

// A warp for each head of each row.
template <int kRounds>
__global__ void __launch_bounds__(32 * kHeadsPerBlock) gate_kernel(Gating job) {
  let_next_kernel_start();
  await_earlier_kernels();
  const int row = blockIdx.x, head = blockIdx.y * kHeadsPerBlock + threadIdx.x / 32, first = head * job.width;
  if (head >= job.heads) return;
  const std::size_t start = static_cast<std::size_t>(row) * job.heads * job.width + first;
  float values[kRounds], gates[kRounds], scales[kRounds], squares = 0;
  const auto for_each_channel = [&](const auto& use) {
    ASSAY_UNROLL
    for (int i = 0; i < kRounds; ++i) {
      if (const int channel = threadIdx.x % 32 + 32 * i; channel < job.width) use(i, channel);
    }
  };
  for_each_channel([&](int i, int channel) {
    values[i] = job.values != nullptr ? job.values[start + channel]
                                      : widen(job.output.half, *job.output.at(row, first + channel));
    gates[i] = job.gate[start + channel];
    scales[i] = job.norm_scale != nullptr ? job.norm_scale[channel] : 1;
  });
  for_each_channel([&](int i, int) { squares = fmaf(values[i], values[i], squares); });
  const float factor = job.norm_scale != nullptr
                           ? 1 / sqrtf(sum_of_lanes<32>(squares) / static_cast<float>(job.width) + job.epsilon)
                           : 1;
  for_each_channel([&](int i, int channel) {
    *job.output.at(row, first + channel) =
        narrow_pair(job.output.half, activate(job.activation, gates[i]) * (values[i] * factor * scales[i]), 0);
  });
}

}  // namespace

void gate_heads(Device& device, const Gating& job, int rows) {
  device.launch(job.width <= 128 ? gate_kernel<4> : gate_kernel<kMostHeadWidth / 32>,
                {rows, divide_up(job.heads, kHeadsPerBlock), 32 * kHeadsPerBlock}, job);
}

void normalize(Device& device, const Normalization& job, int rows) {
  const int threads = std::min(kNormThreads, divide_up(job.width, 8 * 32) * 32);
  const auto kernel = job.width <= 8 * kNormThreads    ? norm_kernel<2>
                      : job.width <= 16 * kNormThreads ? norm_kernel<4>
                                                       : norm_kernel<kMostNormWidth / 4 / kNormThreads>;
  device.launch(kernel, {rows, 1, threads, 64 * sizeof(float)}, job);
}

void tabulate(Device& device, const Rotations& job, int rows) {
  device.launch(rotations_kernel, {rows, 1, kMostHeadWidth / 2}, job);
}

void prepare_heads(Device& device, const HeadPreparation& job, int rows) {
  device.launch(job.layer.width <= 128 ? heads_kernel<4> : heads_kernel<kMostHeadWidth / 32>,
                {rows, divide_up(job.layer.heads + job.layer.kv_heads, kHeadsPerBlock), 32 * kHeadsPerBlock}, job);
}

}  // namespace assay::cuda
