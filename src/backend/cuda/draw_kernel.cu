// Greedy and Gumbel-max sampling. It runs the host's own noise function in doubles, so both choose the same token.
#include "backend/cuda/intrinsics.cuh"
#include "program/gumbel.h"

namespace assay::cuda {
namespace {

constexpr int kThreads = 256;

__device__ Candidate best_of_warp(Candidate best) {
  for (int mask = 16; mask > 0; mask /= 2) {
    const Candidate other{from_lane_xor(best.score, mask), from_lane_xor(best.token, mask)};
    if (other.beats(best)) best = other;
  }
  return best;
}

__global__ void __launch_bounds__(kThreads) draw_kernel(Drawing job) {
  await_earlier_kernels();
  const Draw draw = job.draws[blockIdx.x];
  const float* logits = job.logits + static_cast<std::size_t>(blockIdx.x) * job.vocabulary;
  const Candidate none{-HUGE_VAL, 0};
  Candidate best = none;
  for (Token token = blockIdx.y * kThreads + threadIdx.x; token < job.vocabulary; token += kDrawParts * kThreads) {
    const float logit = logits[token];
    Candidate next{fabsf(logit) < INFINITY ? logit : NAN, token};
    if (draw.sharpness > 0) {
      const GumbelNoise noise(draw.key, token);
      next.score *= draw.sharpness;
      if (next.score + noise.ceiling() < best.score) continue;
      next.score += noise.value();
    }
    if (next.beats(best)) best = next;
  }

  auto* winners = reinterpret_cast<Candidate*>(shared_memory());
  best = best_of_warp(best);
  if (threadIdx.x % 32 == 0) winners[threadIdx.x / 32] = best;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  best = best_of_warp(threadIdx.x < kThreads / 32 ? winners[threadIdx.x] : none);
  if (threadIdx.x == 0) job.candidates[blockIdx.x * kDrawParts + blockIdx.y] = best;
}

}  // namespace

void draw_candidates(Device& device, const Drawing& job, int rows) {
  device.launch(draw_kernel, {rows, kDrawParts, kThreads, kThreads / 32 * sizeof(Candidate)}, job);
}

}  // namespace assay::cuda
