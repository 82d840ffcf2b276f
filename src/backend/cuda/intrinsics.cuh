// The PTX instructions that the kernels use, with pipeline.cuh. emulation/intrinsics.h gives the same functions on the
// host.
//
// In a warp's 16x8x16 product, lane 4g + c holds pairs of 16-bit values, the lower column in the low half:
//   a[r]: row g + 8 (r % 2), columns 2c + 8 (r / 2) and the next, of the 16x16 left side
//   b[r]: column g, rows 2c + 8r and the next, of the 16x8 right side
//   sums[i]: row g + 8 (i / 2), column 2c + i % 2
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/kernels.h"

#ifdef ASSAY_CUDA_EMULATION
#include "backend/cuda/emulation/intrinsics.h"
#else

#define ASSAY_UNROLL _Pragma("unroll")
#define ASSAY_DO_NOT_UNROLL _Pragma("unroll 1")

namespace assay::cuda {

__device__ inline std::byte* shared_memory() {
  extern __shared__ __align__(1024) std::byte memory[];
  return memory;
}

__device__ inline std::uint32_t shared_address(const void* place) { return __cvta_generic_to_shared(place); }

// From Hopper on, a kernel may start while the one before it still runs, and fetch its weights meanwhile.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Brings a line of 128 bytes into the chip's cache. It cannot change what a later load sees.
__device__ inline void prefetch(const void* place) { asm volatile("prefetch.global.L2 [%0];" ::"l"(place)); }

// Starts copying 16 bytes to shared memory, or writing zeros when they are not `wanted`.
__device__ inline void copy_async(void* to, const void* from, bool wanted = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(wanted ? 16 : 0)
               : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups of copies but the newest `kPending`.
template <int kPending>
__device__ inline void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Loads four 8x8 matrices. Lane 8m + r names row r of matrix m; lane 4g + c gets columns 2c and 2c + 1 of row g.
template <bool kTransposed>
__device__ inline void load_matrices(std::uint32_t (&out)[4], const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

#define ASSAY_MMA(type)                                            \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "        \
      "{%0, %1, %2, %3};"                                          \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <Half kHalf>
__device__ inline void mma(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  if constexpr (kHalf == Half::bf16) {
    ASSAY_MMA("bf16");
  } else {
    ASSAY_MMA("f16");
  }
}

#define ASSAY_OPERANDS_4 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define ASSAY_OPERANDS_8 \
  ASSAY_OPERANDS_4 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define ASSAY_OPERANDS_16                                                                                     \
  ASSAY_OPERANDS_8                                                                                            \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52" \
  ", %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define ASSAY_OPERANDS_32                                                                                        \
  ASSAY_OPERANDS_16                                                                                              \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84"    \
  ", %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104"    \
  ", %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122" \
  ", %123, %124, %125, %126, %127"
#define ASSAY_SUMS_1(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define ASSAY_SUMS_4(i) ASSAY_SUMS_1(i), ASSAY_SUMS_1(i + 1), ASSAY_SUMS_1(i + 2), ASSAY_SUMS_1(i + 3)
#define ASSAY_SUMS_8(i) ASSAY_SUMS_4(i), ASSAY_SUMS_4(i + 4)
#define ASSAY_SUMS_16(i) ASSAY_SUMS_8(i), ASSAY_SUMS_8(i + 8)
#define ASSAY_SUMS_32(i) ASSAY_SUMS_16(i), ASSAY_SUMS_16(i + 16)
#define ASSAY_WARPGROUP_CASE(type, groups, tokens, inputs)                                                       \
  if constexpr (kGroups == groups)                                                                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #tokens "k16.f32." type "." type " {" ASSAY_OPERANDS_##groups \
               "}, " inputs ";"                                                                                  \
               : ASSAY_SUMS_##groups(0)                                                                          \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "n"(int{kByColumn})                \
               : "memory")
#define ASSAY_WARPGROUP_MMA(type)                                                 \
  ASSAY_WARPGROUP_CASE(type, 4, 32, "{%16, %17, %18, %19}, %20, 1, 1, 1, %21");   \
  ASSAY_WARPGROUP_CASE(type, 8, 64, "{%32, %33, %34, %35}, %36, 1, 1, 1, %37");   \
  ASSAY_WARPGROUP_CASE(type, 16, 128, "{%64, %65, %66, %67}, %68, 1, 1, 1, %69"); \
  ASSAY_WARPGROUP_CASE(type, 32, 256, "{%128, %129, %130, %131}, %132, 1, 1, 1, %133")

// The functions from here to `await_warpgroup` are Hopper's alone, and trap on other chips.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ASSAY_ON_HOPPER(statement) statement
#else
#define ASSAY_ON_HOPPER(statement) __trap()
#endif

// Starts an `mma` for each group, all with the same `a`, in each of four warps at once. `b` is laid out as a unit of a
// `PackedInput`, at a multiple of 1,024 bytes of shared memory. Each group is 8 of its lines, and `step` picks 16
// columns; or, `kByColumn`, each group is 8 columns, and `step` picks 16 lines.
template <Half kHalf, bool kByColumn = false, int kGroups>
__device__ inline void start_warpgroup_mma(float (&sums)[kGroups][4], const std::uint32_t (&a)[4], const void* b,
                                           int step) {
  static_assert(!kByColumn || kGroups == 8);
  // Runs of 8 lines lie 1,024 bytes apart, and are swizzled over 128.
  constexpr std::uint64_t kFormat = std::uint64_t{1024 >> 4} << 32 | std::uint64_t{1} << 62;
  [[maybe_unused]] const std::uint64_t descriptor =
      (((shared_address(b) & 0x3FFFF) >> 4) + (kByColumn ? 128 : 2) * step) | kFormat;
  if constexpr (kHalf == Half::bf16) {
    ASSAY_ON_HOPPER(ASSAY_WARPGROUP_MMA("bf16"));
  } else {
    ASSAY_ON_HOPPER(ASSAY_WARPGROUP_MMA("f16"));
  }
}

// Lets warpgroup products see what this thread has written to shared memory.
__device__ inline void publish_writes() {
  ASSAY_ON_HOPPER(asm volatile("fence.proxy.async.shared::cta;" :: : "memory"));
}

// Comes between writing a product's registers and starting it.
__device__ inline void fence_warpgroup() { ASSAY_ON_HOPPER(asm volatile("wgmma.fence.sync.aligned;" :: : "memory")); }

__device__ inline void commit_warpgroup() {
  ASSAY_ON_HOPPER(asm volatile("wgmma.commit_group.sync.aligned;" :: : "memory"));
}

template <int kPending>
__device__ inline void await_warpgroup() {
  ASSAY_ON_HOPPER(asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory"));
}

// Keeps the compiler from moving a use of `sum` across the wait for the product that writes it.
__device__ inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

template <Half kHalf>
__device__ inline std::uint32_t narrow_pair(float low, float high) {
  std::uint32_t pair;
  if constexpr (kHalf == Half::bf16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <Half kHalf>
__device__ inline float widen(std::uint16_t half) {
  if constexpr (kHalf == Half::bf16) return __uint_as_float(std::uint32_t{half} << 16);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

// (values - zeros) * scales + offsets on pairs of F16, with a rounding after the difference and one at the end.
__device__ inline std::uint32_t shift_and_scale(std::uint32_t values, std::uint32_t zeros, std::uint32_t scales,
                                                std::uint32_t offsets) {
  asm("sub.rn.f16x2 %0, %0, %1; fma.rn.f16x2 %0, %0, %2, %3;" : "+&r"(values) : "r"(zeros), "r"(scales), "r"(offsets));
  return values;
}

// (value & mask) | bits, which the compiler makes two instructions of when both are constants.
__device__ inline std::uint32_t mask_and_set(std::uint32_t value, std::uint32_t mask, std::uint32_t bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(value) : "r"(mask), "r"(bits));
  return value;
}

// The low (0) or high half of a pair in both halves. Arithmetic on F16 does this at no cost.
__device__ inline std::uint32_t twice(std::uint32_t pair, int half) {
  std::uint16_t halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(half == 0 ? halves[0] : halves[1]));
  return pair;
}

// Nibble i of `picks`, which is below 8, says which of the bytes of `low` and then `high` becomes byte i.
__device__ inline std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
  return __byte_perm(low, high, picks);
}

// Within 2 places of 2^x, and exact at 0 and at minus infinity.
__device__ inline float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Adds 1 in one step, and gives the count before it.
__device__ inline int count_up(int& count) { return atomicAdd(&count, 1); }

// Tells the compiler that all lanes have this value.
__device__ inline int same_in_warp(int value) { return __shfl_sync(0xFFFFFFFF, value, 0); }

template <class Value>
__device__ inline Value from_lane_xor(Value value, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, value, mask);
}

}  // namespace assay::cuda
#endif

namespace assay::cuda {

inline constexpr float kLog2E = 1.4426950408889634F;

// Sixteen bytes that move in one instruction.
template <class Element>
struct alignas(16) Chunk {
  Element at[16 / sizeof(Element)];
};

using Quad = Chunk<float>;

__device__ inline Quad load_quad(const float* from) { return *reinterpret_cast<const Quad*>(from); }

// One, two or four words that move in one instruction.
template <int kCount>
struct alignas(4 * kCount) Words {
  std::uint32_t at[kCount];
};

// Over each run of `kLanes` lanes; all of them get the same bits.
template <int kLanes>
__device__ inline float sum_of_lanes(float value) {
  ASSAY_UNROLL
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value += from_lane_xor(value, mask);
  return value;
}

// Waits for all but the newest `kPending` groups of warpgroup products, of which one has written `sums`.
template <int kPending, int kGroups>
__device__ inline void await_sums(float (&sums)[kGroups][4]) {
  await_warpgroup<kPending>();
  ASSAY_UNROLL
  for (int i = 0; i < 4 * kGroups; ++i) pin(sums[i / 4][i % 4]);
}

// Twice the F16 in which bit `place` counts 1, so that a code set at that bit is added to it.
__device__ constexpr std::uint32_t raised_zero(int place) { return (0x6400 - (place << 10)) * 0x10001U; }

// (byte - 128) * scale, for the two of `bytes` that nibbles 0 and 2 of `picks` name. Its others are 5.
__device__ inline std::uint32_t dequantize(std::uint32_t bytes, std::uint32_t picks, std::uint32_t scales) {
  return shift_and_scale(pick_bytes(bytes, raised_zero(0), picks), raised_zero(0) + 128 * 0x10001U, scales, 0);
}

__device__ inline float widen(Half half, std::uint16_t bits) {
  return half == Half::bf16 ? widen<Half::bf16>(bits) : widen<Half::f16>(bits);
}

__device__ inline std::uint32_t narrow_pair(Half half, float low, float high) {
  return half == Half::bf16 ? narrow_pair<Half::bf16>(low, high) : narrow_pair<Half::f16>(low, high);
}

}  // namespace assay::cuda
