#include "backend/cuda/emulation/intrinsics.h"

#include <array>
#include <cstring>

#include "base/error.h"

namespace assay::cuda {
namespace emulation {
namespace {

using Line = std::array<float, 16>;  // A row of the left side, or a column of the right one.

void widen_pair(Half half, std::uint32_t pair, float* out) {
  const auto widen = half == Half::bf16 ? widen_bf16 : widen_f16;
  out[0] = widen(pair & 0xFFFF);
  out[1] = widen(pair >> 16);
}

void add_dot(float& sum, const Line& left, const Line& right) {
  double total = sum;
  for (std::size_t k = 0; k < left.size(); ++k) total += double{left[k]} * right[k];
  sum = static_cast<float>(total);
}

struct Operands {
  Half half;
  const std::uint32_t* a;
  std::uint32_t b[2];
  float* sums;
  std::array<Line, 2> rows;  // For a warpgroup: the lane's two rows of the left side.
};

std::array<Line, 16> left_side(std::span<void*, 32> offers) {
  std::array<Line, 16> left{};
  for (int lane = 0; lane < 32; ++lane) {
    const auto& own = *static_cast<Operands*>(offers[lane]);
    for (int r = 0; r < 4; ++r) widen_pair(own.half, own.a[r], &left[lane / 4 + r % 2 * 8][lane % 4 * 2 + r / 2 * 8]);
  }
  return left;
}

void require_alignment(const void* place) {
  ensure(reinterpret_cast<std::uintptr_t>(place) % 16 == 0, "16 bytes are aligned");
}

}  // namespace

void mma(Half half, float* sums, const std::uint32_t* a, std::uint32_t b0, std::uint32_t b1) {
  Operands operands{half, a, {b0, b1}, sums, {}};
  meet_warp(&operands, [](std::span<void*, 32> offers) {
    const auto left = left_side(offers);
    std::array<Line, 8> right{};
    for (int lane = 0; lane < 32; ++lane) {
      const auto& own = *static_cast<Operands*>(offers[lane]);
      for (int r = 0; r < 2; ++r) widen_pair(own.half, own.b[r], &right[lane / 4][lane % 4 * 2 + r * 8]);
    }
    for (int lane = 0; lane < 32; ++lane) {
      float* own = static_cast<Operands*>(offers[lane])->sums;
      for (int i = 0; i < 4; ++i) add_dot(own[i], left[lane / 4 + i / 2 * 8], right[lane % 4 * 2 + i % 2]);
    }
  });
}

void start_warpgroup_mma(Half half, std::span<float[4]> sums, const std::uint32_t* a, const void* b, int step,
                         bool by_column) {
  const std::byte* shared = place().shared;
  const auto start = static_cast<std::size_t>(static_cast<const std::byte*>(b) - shared);
  ensure(start % 1024 == 0, "a swizzled matrix is aligned");
  Operands operands{half, a, {}, nullptr, {}};
  meet_warp(&operands, [](std::span<void*, 32> offers) {
    const auto left = left_side(offers);
    for (int lane = 0; lane < 32; ++lane)
      static_cast<Operands*>(offers[lane])->rows = {left[lane / 4], left[lane / 4 + 8]};
  });
  defer(Queue::warpgroup, [=, rows = operands.rows, lane = threadIdx.x % 32] {
    for (std::size_t i = 0; i < 2 * sums.size(); ++i) {
      const std::size_t n = i / 2 * 8 + lane % 4 * 2 + i % 2;
      Line column;
      for (int k = 0; k < 16; ++k) {
        // The swizzle flips bits 4 to 6 of an address by its bits 7 to 9.
        const std::size_t address = start + (by_column ? (16 * step + k) * 128 + 2 * n : n * 128 + 2 * (16 * step + k));
        std::uint16_t bits = 0;
        std::memcpy(&bits, shared + (address ^ (address >> 3 & 0x70)), sizeof bits);
        column[k] = half == Half::bf16 ? widen_bf16(bits) : widen_f16(bits);
      }
      for (int r = 0; r < 2; ++r) add_dot(sums[i / 2][2 * r + i % 2], rows[r], column);
    }
  });
}

void load_matrices(bool transposed, std::uint32_t* out, const void* row) {
  struct Load {
    bool transposed;
    std::uint32_t* out;
    const void* row;
  } load{transposed, out, row};
  require_alignment(row);
  meet_warp(&load, [](std::span<void*, 32> offers) {
    std::uint16_t matrices[4][8][8];
    for (int lane = 0; lane < 32; ++lane)
      std::memcpy(matrices[lane / 8][lane % 8], static_cast<Load*>(offers[lane])->row, 16);
    for (int lane = 0; lane < 32; ++lane) {
      const Load& own = *static_cast<Load*>(offers[lane]);
      for (int m = 0; m < 4; ++m) {
        const auto at = [&](int y, int x) -> std::uint32_t {
          return own.transposed ? matrices[m][x][y] : matrices[m][y][x];
        };
        own.out[m] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
      }
    }
  });
}

void exchange(void* value, std::size_t bytes, int mask) {
  struct Offer {
    std::byte* value;
    std::size_t bytes;
    int mask;
  } offer{static_cast<std::byte*>(value), bytes, mask};
  meet_warp(&offer, [](std::span<void*, 32> offers) {
    for (int lane = 0; lane < 32; ++lane) {
      const Offer& own = *static_cast<Offer*>(offers[lane]);
      const int other = lane ^ own.mask;
      if (lane < other) std::swap_ranges(own.value, own.value + own.bytes, static_cast<Offer*>(offers[other])->value);
    }
  });
}

}  // namespace emulation

// The destination is spoilt at once and filled as late as is allowed, so that both kinds of race show.
void copy_async(void* to, const void* from, bool wanted) {
  emulation::require_alignment(to);
  emulation::require_alignment(from);
  std::memset(to, 0xFF, 16);
  if (!wanted) from = nullptr;
  emulation::defer(emulation::Queue::copies,
                   [to, from] { from != nullptr ? std::memcpy(to, from, 16) : std::memset(to, 0, 16); });
}

void arrive_as_warp(Barrier& barrier) {
  emulation::meet_warp(nullptr, [](std::span<void*, 32>) {});
  if (threadIdx.x % 32 == 0) emulation::arrive(barrier);
}

void copy_lines(const Lines& lines, Barrier& barrier) {
  emulation::meet_warp(nullptr, [](std::span<void*, 32>) {});
  if (threadIdx.x % 32 != 0) return;
  ensure(lines.bytes % 16 == 0, "a line is whole chunks");
  for (int line = 0; line < lines.count; ++line) {
    emulation::require_alignment(lines.to + line * lines.to_stride);
    emulation::require_alignment(lines.from + line * lines.from_stride);
    std::memset(lines.to + line * lines.to_stride, 0xFF, lines.bytes);
  }
  emulation::arrive(barrier, [lines] {
    for (int line = 0; line < lines.count; ++line)
      std::memcpy(lines.to + line * lines.to_stride, lines.from + line * lines.from_stride, lines.bytes);
  });
}

std::uint32_t shift_and_scale(std::uint32_t values, std::uint32_t zeros, std::uint32_t scales, std::uint32_t offsets) {
  const auto half = [&](int shift) {
    const float shifted = widen_f16(narrow_to_f16(widen_f16(values >> shift) - widen_f16(zeros >> shift)));
    return shifted * widen_f16(scales >> shift) + widen_f16(offsets >> shift);
  };
  return narrow_pair<Half::f16>(half(0), half(16));
}

std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
  const std::uint64_t bytes = low | std::uint64_t{high} << 32;
  std::uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> (picks >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return picked;
}

}  // namespace assay::cuda
