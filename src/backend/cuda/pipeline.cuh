// The PTX with which some warps of a block fetch into shared memory while the others compute.
// emulation/intrinsics.h gives the same functions on the host.
#pragma once

#include "backend/cuda/intrinsics.cuh"

#ifndef ASSAY_CUDA_EMULATION
namespace assay::cuda {

// In shared memory. A phase ends when its arrivals are in, and the next begins.
using Barrier = std::uint64_t;

__device__ inline void init_barrier(Barrier& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals) : "memory");
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// One arrival, once all lanes are here.
__device__ inline void arrive_as_warp(Barrier& barrier) {
  __syncwarp();
  if (threadIdx.x % 32 == 0)
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(&barrier))
                 : "memory");
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ASSAY_PHASE_TEST "try_wait"
#else
#define ASSAY_PHASE_TEST "test_wait"
#endif

// Waits until the phase under way has another parity than this.
__device__ inline void await_phase(Barrier& barrier, unsigned parity) {
  asm volatile("{ .reg .pred over; AGAIN: mbarrier." ASSAY_PHASE_TEST
               ".parity.shared.b64 over, [%0], %1; @!over bra AGAIN; }" ::"r"(shared_address(&barrier)),
               "r"(parity)
               : "memory");
}

// All lanes of a warp call `copy_lines`. It makes `kArrivalsOfCopy` arrivals, and holds the phase until it has landed.
// The warp calls `finish_copying` before it ends.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ASSAY_BULK_COPY "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"

inline constexpr int kArrivalsOfCopy = 1;

__device__ inline void copy_lines(const Lines& lines, Barrier& barrier) {
  int leads;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.b32 %0, 1, 0, one; }" : "=r"(leads));
  if (leads == 0) return;
  const std::uint32_t at = shared_address(&barrier);
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "r"(lines.count * lines.bytes)
               : "memory");
  std::uint64_t first_out;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first_out));
  std::uint32_t to = shared_address(lines.to);
  const std::byte* from = lines.from;
  ASSAY_DO_NOT_UNROLL
  for (int line = 0; line < lines.count; ++line, to += lines.to_stride, from += lines.from_stride) {
    // Any hint, even the neutral one, slows blocks that read the same bytes.
    if (lines.read_once) {
      asm volatile(ASSAY_BULK_COPY ".L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(to), "l"(from), "r"(lines.bytes),
                   "r"(at), "l"(first_out)
                   : "memory");
    } else {
      asm volatile(ASSAY_BULK_COPY " [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(lines.bytes), "r"(at) : "memory");
    }
  }
}

__device__ inline void finish_copying() {}
#else
inline constexpr int kArrivalsOfCopy = 32;

__device__ inline void copy_lines(const Lines& lines, Barrier& barrier) {
  ASSAY_DO_NOT_UNROLL
  for (int line = 0; line < lines.count; ++line) {
    std::byte* to = lines.to + line * lines.to_stride;
    const std::byte* from = lines.from + line * lines.from_stride;
    for (int done = threadIdx.x % 32 * 16; done < lines.bytes; done += 32 * 16) copy_async(to + done, from + done);
  }
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(&barrier)) : "memory");
}

__device__ inline void finish_copying() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif

// Sets the registers of each thread of a warpgroup. One that asks for more waits for another to give them up.
template <int kCount>
__device__ inline void take_registers() {
  ASSAY_ON_HOPPER(asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount)));
}

template <int kCount>
__device__ inline void keep_registers() {
  ASSAY_ON_HOPPER(asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount)));
}

}  // namespace assay::cuda
#endif
