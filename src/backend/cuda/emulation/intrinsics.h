// For tests: CUDA's keywords and the functions of ../intrinsics.cuh and ../pipeline.cuh on the host, written from the
// PTX manual. Products are summed in doubles, so results are close to a GPU's, and not the same.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "backend/cuda/emulation/threads.h"
#include "backend/cuda/kernels.h"
#include "format/half.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __syncthreads emulation::meet_block
#define __fdividef(a, b) ((a) / (b))
// NOLINTEND(bugprone-reserved-identifier)
#define threadIdx emulation::place().thread
#define blockIdx emulation::place().block
#define blockDim emulation::place().block_size
#define ASSAY_UNROLL
#define ASSAY_DO_NOT_UNROLL

namespace assay::cuda {

using std::max;
using std::min;

namespace emulation {
void load_matrices(bool transposed, std::uint32_t* out, const void* row);
void mma(Half half, float* sums, const std::uint32_t* a, std::uint32_t b0, std::uint32_t b1);
void start_warpgroup_mma(Half half, std::span<float[4]> sums, const std::uint32_t* a, const void* b, int step,
                         bool by_column);
void exchange(void* value, std::size_t bytes, int mask);
}  // namespace emulation

inline std::byte* shared_memory() { return emulation::place().shared; }

inline void let_next_kernel_start() {}
inline void await_earlier_kernels() {}

inline void prefetch(const void*) {}
void copy_async(void* to, const void* from, bool wanted = true);
inline void commit_copies() { emulation::commit(emulation::Queue::copies); }

template <int kPending>
void await_copies() {
  emulation::await(emulation::Queue::copies, kPending);
}

template <bool kTransposed>
void load_matrices(std::uint32_t (&out)[4], const void* row) {
  emulation::load_matrices(kTransposed, out, row);
}

template <Half kHalf>
void mma(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  emulation::mma(kHalf, sums, a, b0, b1);
}

template <Half kHalf, bool kByColumn = false>
void start_warpgroup_mma(std::span<float[4]> sums, const std::uint32_t (&a)[4], const void* b, int step) {
  emulation::start_warpgroup_mma(kHalf, sums, a, b, step, kByColumn);
}

inline void publish_writes() {}
inline void fence_warpgroup() {}
inline void commit_warpgroup() { emulation::commit(emulation::Queue::warpgroup); }

template <int kPending>
void await_warpgroup() {
  emulation::await(emulation::Queue::warpgroup, kPending);
}

inline void pin(float&) {}

using emulation::Barrier;
inline constexpr int kArrivalsOfCopy = 1;
inline void init_barrier(Barrier& barrier, int arrivals) { barrier = Barrier::expecting(arrivals); }
void arrive_as_warp(Barrier& barrier);
using emulation::await_phase;
void copy_lines(const Lines& lines, Barrier& barrier);
inline void finish_copying() {}

template <int kCount>
void take_registers() {}
template <int kCount>
void keep_registers() {}

template <Half kHalf>
std::uint32_t narrow_pair(float low, float high) {
  const auto narrow = kHalf == Half::bf16 ? narrow_to_bf16 : narrow_to_f16;
  return narrow(low) | std::uint32_t{narrow(high)} << 16;
}

template <Half kHalf>
float widen(std::uint16_t half) {
  return kHalf == Half::bf16 ? widen_bf16(half) : widen_f16(half);
}

std::uint32_t shift_and_scale(std::uint32_t values, std::uint32_t zeros, std::uint32_t scales, std::uint32_t offsets);
std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks);

inline std::uint32_t mask_and_set(std::uint32_t value, std::uint32_t mask, std::uint32_t bits) {
  return (value & mask) | bits;
}
inline std::uint32_t twice(std::uint32_t pair, int half) { return (pair >> 16 * half & 0xFFFF) * 0x10001; }
inline int count_up(int& count) { return count++; }
inline int same_in_warp(int value) { return value; }

inline float power_of_two(float x) { return std::exp2(x); }

template <class Value>
Value from_lane_xor(Value value, int mask) {
  emulation::exchange(&value, sizeof value, mask);
  return value;
}

}  // namespace assay::cuda
