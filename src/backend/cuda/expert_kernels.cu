// What lies around the products of routed experts. All of it stays on the device, so a step can be a graph. Which slot
// a row gets among those of its expert is left to chance, and changes none of its bits.
#include <algorithm>

#include "backend/cuda/activation.cuh"

namespace assay::cuda {
namespace {

constexpr int kRowThreads = 128;

// A block for each row, and a thread for each expert, which counts those that beat it.
__global__ void __launch_bounds__(kMostExperts) choice_kernel(Routing job) {
  let_next_kernel_start();
  await_earlier_kernels();
  auto* ranks = reinterpret_cast<float*>(shared_memory());
  float* in_order = ranks + blockDim.x;
  const int expert = threadIdx.x;
  const float score =
      expert < job.experts ? job.scores[static_cast<std::size_t>(blockIdx.x) * job.experts + expert] : NAN;
  // A NaN ranks last, so that any scores give distinct experts.
  const float own = ranks[expert] = fmaxf(score, -INFINITY);
  __syncthreads();
  int place = 0;
  for (int first = 0; first < static_cast<int>(blockDim.x); first += 4) {
    const auto others = *reinterpret_cast<const Chunk<float>*>(ranks + first);
    ASSAY_UNROLL
    for (int i = 0; i < 4; ++i) place += (first + i < expert ? others.at[i] >= own : others.at[i] > own) ? 1 : 0;
  }
  in_order[place] = score;
  __syncthreads();

  float total = 0;
  for (int i = expert % 32; i < (job.renormalise ? job.chosen : job.experts); i += 32)
    total += exponential(in_order[i] - in_order[0]);
  total = sum_of_lanes<32>(total);
  if (place < job.chosen)
    job.choices[blockIdx.x * job.chosen + place] = {expert, exponential(score - in_order[0]) / total, 0};
}

// One block.
__global__ void __launch_bounds__(kMostExperts) slot_kernel(Routing job) {
  let_next_kernel_start();
  auto* counts = reinterpret_cast<int*>(shared_memory());
  int *blocks_of = counts + job.experts, *next_slots = blocks_of + job.experts;
  const int expert = threadIdx.x, all = job.rows * job.chosen;
  if (expert < job.experts) counts[expert] = 0;
  await_earlier_kernels();
  __syncthreads();
  for (int i = threadIdx.x; i < all; i += blockDim.x) count_up(counts[job.choices[i].expert]);
  __syncthreads();
  if (expert < job.experts) blocks_of[expert] = divide_up(counts[expert], job.block_tokens);
  __syncthreads();
  if (expert < job.experts) {
    int first_block = 0, used = 0;
    for (int other = 0; other < job.experts; ++other) {
      if (other == expert) first_block = used;
      used += blocks_of[other];
    }
    for (int block = 0; block < blocks_of[expert]; ++block) job.block_experts[first_block + block] = expert;
    for (int block = used + expert; block < job.blocks(); block += job.experts) job.block_experts[block] = -1;
    next_slots[expert] = first_block * job.block_tokens;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < all; i += blockDim.x) job.choices[i].slot = count_up(next_slots[job.choices[i].expert]);
}

// A block for each choice.
__global__ void gather_kernel(Routing job) {
  let_next_kernel_start();
  await_earlier_kernels();
  using Eight = Chunk<std::uint16_t>;
  const int row = blockIdx.x / job.chosen, slot = job.choices[blockIdx.x].slot;
  for (int column = 8 * threadIdx.x; column < job.input.units * kUnitColumns; column += 8 * kRowThreads)
    *reinterpret_cast<Eight*>(job.gathered.at(slot, column)) =
        *reinterpret_cast<const Eight*>(job.input.at(row, column));
}

// A thread for each column of each row.
__global__ void combination_kernel(Combination job) {
  let_next_kernel_start();
  await_earlier_kernels();
  const int row = blockIdx.x, column = blockIdx.y * kRowThreads + threadIdx.x;
  if (column >= job.width) return;
  const auto at = [&](int token) { return static_cast<std::size_t>(token) * job.width + column; };
  float sum = 0;
  for (int i = row * job.chosen; i < (row + 1) * job.chosen; ++i)
    sum = fmaf(job.choices[i].weight, job.outputs[at(job.choices[i].slot)], sum);
  if (job.shared != nullptr)
    sum = fmaf(activate(Activation::sigmoid, job.shared_scores[row]), job.shared[at(row)], sum);
  job.output[at(row)] = sum;
}

}  // namespace

void route(Device& device, const Routing& job) {
  const int threads = divide_up(job.experts, 32) * 32;
  const int slot_threads = std::clamp(divide_up(job.rows * job.chosen, 32) * 32, threads, int{kMostExperts});
  device.launch(choice_kernel, {job.rows, 1, threads, 2 * sizeof(float) * threads}, job);
  device.launch(slot_kernel, {1, 1, slot_threads, 3 * sizeof(int) * threads}, job);
  device.launch(gather_kernel, {job.rows * job.chosen, 1, kRowThreads}, job);
}

void combine(Device& device, const Combination& job, int rows) {
  device.launch(combination_kernel, {rows, divide_up(job.width, kRowThreads), kRowThreads}, job);
}

}  // namespace assay::cuda
