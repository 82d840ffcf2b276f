// The kernels that work on one row by itself.
#include "backend/cpu/targets.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/row_kernels.cc"
#include <hwy/foreach_target.h>

#include "backend/cpu/forms-inl.h"
#include "backend/cpu/rows-inl.h"

#if HWY_TARGET & ASSAY_TARGETS
HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {
namespace {

void pack_floats(InputCell* cell, const float* values, std::size_t count) {
  for (std::size_t first = 0; first < count; first += 16, cell += kTokenGroup) {
    if (count - first >= 16) {
      std::memcpy(cell->floats, values + first, sizeof cell->floats);
      continue;
    }
    // The padding meets weights of +0, and adding -0 changes no sum.
    std::fill(std::copy(values + first, values + count, cell->floats), cell->floats + 16, -0.0F);
  }
}

std::uint32_t largest_bits(const float* block) {
  auto largest = hn::Zero(i32);  // Magnitudes order as their bits do, with NaN on top.
  for (std::size_t i = 0; i < kInputBlock; i += kLanes) {
    largest = hn::Max(largest, hn::BitCast(i32, hn::Abs(load_floats(block + i))));
  }
  return hn::ReduceMax(i32, largest);
}

void round_block(const float* values, float step, float inverse, InputCell::Rounded& block) {
  std::int32_t sums[2] = {};
  if (step > 0) {
    const hn::Rebind<std::int8_t, FloatTag> bytes;
    // The second half's sum rides in the high bits of the first's.
    auto both = hn::Zero(i32);
    for (std::size_t i = 0; i < kInputBlock; i += kLanes) {
      const auto codes = hn::NearestInt(hn::Mul(load_floats(values + i), hn::Set(f32, inverse)));
      hn::StoreU(hn::DemoteTo(bytes, codes), bytes, block.codes + i);
      both = hn::Add(both, i < kInputBlock / 2 ? codes : hn::ShiftLeft<16>(codes));
    }
    const std::int32_t total = hn::ReduceSum(i32, both);
    sums[0] = static_cast<std::int16_t>(total);
    sums[1] = (total - sums[0]) >> 16;
  } else {
    std::memset(block.codes, 0, sizeof block.codes);
  }

  constexpr auto kStart = std::bit_cast<std::int32_t>(kRoundingShift);
  block.step = step;
  block.unshift = -kRoundingShift * step;
  block.q8_start = kStart - 128 * (sums[0] + sums[1]);
  block.total = static_cast<float>(sums[0] + sums[1]) * step;
  block.q5_start = kStart - 16 * (sums[0] + sums[1]);
  block.q4_start = kStart - 8 * (sums[0] + sums[1]);
  block.q6_starts[0] = kStart - 32 * sums[0];
  block.q6_starts[1] = kStart - 32 * sums[1];
}

void split_block(InputCell::Rounded& block, InputCell::Split& split) {
  const hn::CappedTag<std::int8_t, kInputBlock> codes_tag;
  const hn::RebindToUnsigned<decltype(codes_tag)> bytes;
  const hn::Repartition<std::uint64_t, decltype(bytes)> sums;
  block.q8_start = std::bit_cast<std::int32_t>(kRoundingShift);
  for (std::size_t i = 0; i < kInputBlock; i += hn::MaxLanes(bytes)) {
    const auto codes = hn::Load(codes_tag, block.codes + i);
    const auto magnitudes = hn::BitCast(bytes, hn::Abs(codes));
    const auto negative = hn::BitCast(bytes, hn::BroadcastSignBit(codes));
    hn::Store(magnitudes, bytes, split.magnitudes + i);
    hn::Store(hn::Xor(negative, hn::Set(bytes, 0x80)), bytes, split.flips + i);
    block.q8_start += static_cast<std::int32_t>(hn::ReduceSum(sums, hn::SumsOf8(hn::And(magnitudes, negative))));
  }
}

void pack_input(const PackedInput& input, std::size_t token, std::size_t first_column, const float* values,
                std::size_t count) {
  InputCell* cell = input.cell(token, first_column);
  if (!input.rounded) return pack_floats(cell, values, count);
  // Each stage runs over several blocks, since within one block they would wait on each other.
  constexpr std::size_t kBlocks = 16;
  const std::size_t to_split = PackedInput::split_offset(input.columns);
  for (std::size_t first = 0; first < count; first += kBlocks * kInputBlock) {
    const std::size_t blocks = std::min(kBlocks, (count - first) / kInputBlock);
    float steps[kBlocks], inverses[kBlocks];
    for (std::size_t i = 0; i < blocks; ++i) {
      __builtin_prefetch(cell + i * kTokenGroup, 1);
      if (kSumsInPairs) __builtin_prefetch(cell + i * kTokenGroup + to_split, 1);
      steps[i] = input_step(largest_bits(values + first + i * kInputBlock));
      inverses[i] = steps[i] > 0 ? 1 / steps[i] : 0;
    }
    for (std::size_t i = 0; i < blocks; ++i)
      round_block(values + first + i * kInputBlock, steps[i], inverses[i], cell[i * kTokenGroup].rounded);
    for (std::size_t i = 0; i < blocks; ++i, cell += kTokenGroup) {
      if (kSumsInPairs) split_block(cell->rounded, cell[to_split].split);
    }
  }
}

void normalize(const Norm& op, const float* input, float* output, std::size_t row_width) {
  const std::size_t width = op.scale.size();
  const float* scale = op.scale.data();
  const float* bias = op.bias.empty() ? nullptr : op.bias.data();
  for (const float* end = input + row_width; input < end; input += width, output += width) {
    const reference::Moments moments = moments_of(op, input);
    const Floats mean = hn::Set(f32, moments.mean), factor = hn::Set(f32, moments.factor);
    for (std::size_t i = 0; i < width; i += kLanes) {
      const std::size_t left = width - i;
      Floats y = hn::Mul(hn::Mul(hn::Sub(load_floats(input + i, left), mean), factor), load_floats(scale + i, left));
      if (bias != nullptr) y = hn::Add(y, load_floats(bias + i, left));
      store_floats(y, output + i, left);
    }
  }
}

void rotate(const Rope& op, const float* rotations, const float* input, float* output, std::size_t width) {
  const std::size_t pairs = op.frequencies.size(), head_width = op.head_width;
  for (const float* end = input + width; input < end; input += head_width, output += head_width) {
    for (std::size_t i = 0; i < pairs; i += kLanes) {
      const std::size_t left = pairs - i;
      const Floats cosine = load_floats(rotations + i, left), sine = load_floats(rotations + pairs + i, left);
      const Floats x = load_floats(input + i, left), y = load_floats(input + pairs + i, left);
      store_floats(hn::Sub(hn::Mul(x, cosine), hn::Mul(y, sine)), output + i, left);
      store_floats(hn::Add(hn::Mul(y, cosine), hn::Mul(x, sine)), output + pairs + i, left);
    }
    for (std::size_t i = 2 * pairs; i < head_width; ++i) output[i] = input[i];
  }
}

void add(const float* left, const float* right, float* output, std::size_t width) {
  for (std::size_t i = 0; i < width; i += kLanes) {
    store_floats(hn::Add(load_floats(left + i, width - i), load_floats(right + i, width - i)), output + i, width - i);
  }
}

void add_scaled(float weight, const float* input, float* sum, std::size_t width) {
  for (std::size_t i = 0; i < width; i += kLanes) {
    const std::size_t left = width - i;
    store_floats(hn::MulAdd(hn::Set(f32, weight), load_floats(input + i, left), load_floats(sum + i, left)), sum + i,
                 left);
  }
}

void activate(Activation activation, const float* gate, float* values, std::size_t width) {
  const float* input = gate != nullptr ? gate : values;
  for (std::size_t i = 0; i < width; i += kLanes) {
    const Floats x = load_floats(input + i, width - i);
    Floats y = hn::Div(activation == Activation::sigmoid ? hn::Set(f32, 1) : x, activation_divisor(activation, x));
    if (gate != nullptr) y = hn::Mul(y, load_floats(values + i, width - i));
    store_floats(y, values + i, width - i);
  }
}

}  // namespace

void fill_row_kernels(Kernels& table) {
  table.splits_input = kSumsInPairs;
  table.pack_input = pack_input;
  table.normalize = normalize;
  table.rotate = rotate;
  table.add = add;
  table.activate = activate;
  table.add_scaled = add_scaled;
}

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
