// The gated delta rule. The convolution runs for all rows at once. The recurrence then walks each span's rows in order,
// in prefill as in decode. The columns of a matrix do not meet, so each stays in the registers of a few lanes.
#include <algorithm>

#include "backend/cuda/activation.cuh"

namespace assay::cuda {
namespace {

constexpr int kPastRows = DeltaNet::kTaps - 1;
constexpr int kHeadsPerBlock = 4;

// What a value head needs of a row beside q, k and v. In `DeltaJob::heads`, one for each follows the channels.
struct alignas(16) Gates {
  float kept;
  float strength;
  StateId save;
  int unused = 0;
};
static_assert(sizeof(Gates) == DeltaJob::kGateFloats * sizeof(float));

// The convolution's input at a row, which may lie before `first`: `state` holds what came before that.
template <class Floats>
__device__ inline Floats input_at(const DeltaJob& job, int row, int channel, int first, StateId state) {
  if (row < first && state == kNoState) return {};
  const float* start = row >= first ? job.mixed + static_cast<std::size_t>(row) * job.channels()
                                    : job.state(state) + (row - first + kPastRows) * job.channels();
  return *reinterpret_cast<const Floats*>(start + channel);
}

// A warp for each head of q, k and v of each row.
__global__ void convolution_kernel(DeltaJob job) {
  let_next_kernel_start();
  const int row = blockIdx.x, head = blockIdx.y * kHeadsPerBlock + threadIdx.x / 32, lane = threadIdx.x % 32;
  const int channels = job.channels(), value_head = head - 2 * job.key_heads;
  const RowFacts facts = job.rows[row];
  await_earlier_kernels();
  if (value_head >= job.value_heads) return;
  const int width = value_head >= 0 ? job.value_width : job.key_width;
  const int first = value_head >= 0 ? 2 * job.key_heads * job.key_width + value_head * width : head * width;
  float* output = job.heads + static_cast<std::size_t>(row) * job.row_floats();
  float squares = 0;
  for (int channel = first + 4 * lane; channel < first + width; channel += 4 * 32) {
    Quad sums{};
    ASSAY_UNROLL
    for (int tap = 0; tap <= kPastRows; ++tap) {
      const int source = row + tap - kPastRows;
      const Quad inputs = input_at<Quad>(job, source, channel, facts.span_start, facts.state);
      const Quad weights = load_quad(job.convolution + tap * channels + channel);
      ASSAY_UNROLL
      for (int i = 0; i < 4; ++i) sums.at[i] = fmaf(weights.at[i], inputs.at[i], sums.at[i]);
    }
    ASSAY_UNROLL
    for (float& sum : sums.at) {
      sum = activate(Activation::silu, sum);
      squares = fmaf(sum, sum, squares);
    }
    *reinterpret_cast<Quad*>(output + channel) = sums;
  }
  if (value_head >= 0) {
    if (lane != 0) return;
    const int index = row * job.value_heads + value_head;
    const float x = job.decay[index] + job.decay_biases[value_head];
    reinterpret_cast<Gates*>(output + channels)[value_head] = {
        exponential(job.decay_rates[value_head] * (fmaxf(x, 0) + log1pf(exponential(-fabsf(x))))),
        activate(Activation::sigmoid, job.strength[index]), facts.save};
    return;
  }
  const float length = sqrtf(sum_of_lanes<32>(squares) + 1e-6F);
  const float factor = 1 / (head < job.key_heads ? length * sqrtf(static_cast<float>(width)) : length);
  if (4 * lane >= width) return;
  ASSAY_UNROLL
  for (float& value : reinterpret_cast<Quad*>(output + first)[lane].at) value *= factor;
}

// A block takes 16 columns of one head, with 8 lanes each. It fetches 8 rows while it works on the 8 before.
constexpr int kColumns = 16, kColumnLanes = 8, kThreads = kColumns * kColumnLanes, kStageRows = kThreads / kColumns;
constexpr int kKeyQuads = kMostDeltaKeyWidth / 4, kLaneQuads = kKeyQuads / kColumnLanes;

// Keys past the width are zeros.
struct StagedRow {
  Quad query[kKeyQuads];
  Quad key[kKeyQuads];
  float values[kColumns];
  Gates gates;
};

struct Shared {
  StagedRow stages[2][kStageRows];
  float reads[kStageRows][kThreads];  // Each lane's share of an output.
};

// Where this thread's chunk of a `StagedRow` lies in a row of `heads`, or -1 for zeros.
__device__ inline int staged_source(const DeltaJob& job, int head, int first_column) {
  const int key_head = job.tiled ? head % job.key_heads : head / (job.value_heads / job.key_heads);
  const int side = threadIdx.x / kKeyQuads, place = threadIdx.x % kKeyQuads * 4;
  if (side < 2) return place < job.key_width ? (side * job.key_heads + key_head) * job.key_width + place : -1;
  if (place < kColumns) return 2 * job.key_heads * job.key_width + head * job.value_width + first_column + place;
  return job.channels() + head * DeltaJob::kGateFloats;
}

// Gives the lane's share of the output.
__device__ __forceinline__ float advance(Quad (&cells)[kLaneQuads], const StagedRow& row) {
  const int part = threadIdx.x % kColumnLanes;
  const Gates gates = row.gates;
  Quad keys[kLaneQuads], queries[kLaneQuads];
  ASSAY_UNROLL
  for (int i = 0; i < kLaneQuads; ++i) {
    keys[i] = row.key[i * kColumnLanes + part];
    queries[i] = row.query[i * kColumnLanes + part];
  }
  // Four sums at a time, since one would wait on itself.
  float recalled[4] = {}, read[4] = {};
  ASSAY_UNROLL
  for (int i = 0; i < 4 * kLaneQuads; ++i)
    recalled[i % 4] = fmaf(cells[i / 4].at[i % 4], keys[i / 4].at[i % 4], recalled[i % 4]);
  const float whole = sum_of_lanes<kColumnLanes>((recalled[0] + recalled[1]) + (recalled[2] + recalled[3]));
  const float delta = fmaf(-gates.kept, whole, row.values[threadIdx.x / kColumnLanes]) * gates.strength;
  ASSAY_UNROLL
  for (int i = 0; i < 4 * kLaneQuads; ++i) {
    float& cell = cells[i / 4].at[i % 4];
    cell = fmaf(keys[i / 4].at[i % 4], delta, cell * gates.kept);
    read[i % 4] = fmaf(cell, queries[i / 4].at[i % 4], read[i % 4]);
  }
  return (read[0] + read[1]) + (read[2] + read[3]);
}

// The blocks of a span share out the channels. `state` is the history before row `first`, and may be `save`.
__device__ inline void save_history(const DeltaJob& job, int row, StateId save, int first, StateId state) {
  const int threads = job.value_heads * job.value_width * kColumnLanes;
  for (int channel = blockIdx.y * kThreads + threadIdx.x; channel < job.channels(); channel += threads) {
    float past[kPastRows];
    ASSAY_UNROLL
    for (int i = 0; i < kPastRows; ++i) past[i] = input_at<float>(job, row + 1 - kPastRows + i, channel, first, state);
    ASSAY_UNROLL
    for (int i = 0; i < kPastRows; ++i) job.state(save)[i * job.channels() + channel] = past[i];
  }
}

__global__ void __launch_bounds__(kThreads) recurrence_kernel(DeltaJob job) {
  let_next_kernel_start();
  auto& shared = *reinterpret_cast<Shared*>(shared_memory());
  const int start = job.span_starts[blockIdx.x], end = job.span_starts[blockIdx.x + 1];
  const int first_column = blockIdx.y * kColumns;  // Among those of all heads.
  const int source = staged_source(job, first_column / job.value_width, first_column % job.value_width);
  StateId state = job.rows[start].state;
  int state_row = start;  // The first that `state` has not seen.
  await_earlier_kernels();

  const auto fetch = [&](int first, int stage) {
    for (int i = 0; i < min(kStageRows, end - first) && threadIdx.x < sizeof(StagedRow) / 16; ++i) {
      copy_async(reinterpret_cast<Quad*>(&shared.stages[stage][i]) + threadIdx.x,
                 job.heads + static_cast<std::size_t>(first + i) * job.row_floats() + max(source, 0), source >= 0);
    }
    commit_copies();
  };
  Quad cells[kLaneQuads] = {};
  const auto for_each_cell = [&](StateId slot, const auto& use) {
    float* column =
        job.state(slot) + job.history_floats() + (first_column + threadIdx.x / kColumnLanes) * job.key_width;
    ASSAY_UNROLL
    for (int i = 0; i < kLaneQuads; ++i) {
      const int key = 4 * (i * kColumnLanes + threadIdx.x % kColumnLanes);
      if (key < job.key_width) use(cells[i], *reinterpret_cast<Quad*>(column + key));
    }
  };
  fetch(start, 0);
  if (state != kNoState) for_each_cell(state, [](Quad& held, const Quad& stored) { held = stored; });

  for (int first = start, stage = 0; first < end; first += kStageRows, stage ^= 1) {
    await_copies<0>();
    __syncthreads();
    fetch(first + kStageRows, stage ^ 1);
    const int count = min(kStageRows, end - first);
    bool plain = count == kStageRows;
    ASSAY_UNROLL
    for (const StagedRow& row : shared.stages[stage]) plain &= row.gates.save == kNoState;
    if (plain) {
      // Without a branch between them, one row's loads run beside another's sums.
      float reads[kStageRows];
      ASSAY_UNROLL
      for (int i = 0; i < kStageRows; ++i) reads[i] = advance(cells, shared.stages[stage][i]);
      ASSAY_UNROLL
      for (int i = 0; i < kStageRows; ++i) shared.reads[i][threadIdx.x] = reads[i];
    }
    for (int i = 0; i < count && !plain; ++i) {
      const StateId save = shared.stages[stage][i].gates.save;
      shared.reads[i][threadIdx.x] = advance(cells, shared.stages[stage][i]);
      if (save == kNoState) continue;
      for_each_cell(save, [](const Quad& held, Quad& stored) { stored = held; });
      save_history(job, first + i, save, state_row, state);
      state = save;
      state_row = first + i + 1;
    }
    __syncthreads();
    const int row = threadIdx.x / kColumns, column = threadIdx.x % kColumns;
    if (row >= count) continue;
    float output = 0;
    ASSAY_UNROLL
    for (int i = 0; i < kColumnLanes; ++i) output += shared.reads[row][column * kColumnLanes + i];
    job.output[static_cast<std::size_t>(first + row) * job.value_heads * job.value_width + first_column + column] =
        output;
  }
}

}  // namespace

void recur(Device& device, const DeltaJob& job) {
  const int heads = 2 * job.key_heads + job.value_heads;
  device.launch(convolution_kernel, {job.row_count, divide_up(heads, kHeadsPerBlock), 32 * kHeadsPerBlock}, job);
  Grid grid{job.spans, job.value_heads * job.value_width / kColumns, kThreads, sizeof(Shared)};
  if (job.row_count > job.spans)
    grid.shared_bytes = std::max(sizeof(Shared), device.facts().spreading_bytes(job.spans * grid.blocks_y));
  device.launch(recurrence_kernel, grid, job);
}

}  // namespace assay::cuda
