#include "backend/reference/ops.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/arithmetic.h"
#include "format/half.h"
#include "program/portable_math.h"

namespace assay::reference {
namespace {

struct QuantizedInput {
  std::vector<int> codes;
  std::vector<float> steps;

  explicit QuantizedInput(std::span<const float> input) {
    for (std::size_t first = 0; first < input.size(); first += kInputBlock) {
      const auto block = input.subspan(first, kInputBlock);
      std::uint32_t largest = 0;
      for (const float x : block) largest = std::max(largest, std::bit_cast<std::uint32_t>(std::fabs(x)));
      const float step = input_step(largest);
      steps.push_back(step);
      for (const float x : block) codes.push_back(step > 0 ? static_cast<int>(std::nearbyint(x * (1 / step))) : 0);
    }
  }

  // Adds one run of weights that share a scale. Their integer sum is exact.
  template <class Code>
  float accumulate(float total, std::size_t first, std::size_t count, float scale, Code weight_code) const {
    int sum = 0;
    for (std::size_t i = 0; i < count; ++i) sum += weight_code(i) * codes[first + i];
    return std::fma(static_cast<float>(sum) * steps[first / kInputBlock], scale, total);
  }
};

float add_block(float total, const BlockQ8_0& block, const QuantizedInput& input, std::size_t first) {
  return input.accumulate(total, first, 32, widen_f16(block.scale), [&](std::size_t i) { return block.quants[i]; });
}

float add_block(float total, const BlockQ4_0& block, const QuantizedInput& input, std::size_t first) {
  return input.accumulate(total, first, 32, widen_f16(block.scale),
                          [&](std::size_t i) { return (block.nibbles[i % 16] >> (i / 16 * 4) & 15) - 8; });
}

float add_block(float total, const BlockQ6_K& block, const QuantizedInput& input, std::size_t first) {
  for (std::size_t run = 0; run < 16; ++run) {
    const float scale = widen_f16(block.scale) * static_cast<float>(block.sub_scales[run]);
    total = input.accumulate(total, first + run * 16, 16, scale,
                             [&](std::size_t i) { return block.code(run * 16 + i) - 32; });
  }
  return total;
}

template <class Block>
void multiply_blocks(DataType type, const std::byte* weights, std::span<const float> input, std::span<float> output) {
  const QuantizedInput quantized(input);
  for (float& total : output) {
    total = 0;
    for (std::size_t first = 0; first < input.size(); first += info(type).block_values, weights += sizeof(Block)) {
      Block block;
      std::memcpy(&block, weights, sizeof block);
      total = add_block(total, block, quantized, first);
    }
  }
}

void multiply_floats(DataType type, const std::byte* weights, std::span<const float> input, std::span<float> output) {
  std::vector<float> row(input.size());
  for (float& result : output) {
    decode(type, weights, row);
    weights += bytes_for(type, row.size());
    float total = 0;
    for (std::size_t i = 0; i < row.size(); ++i) total = std::fma(row[i], input[i], total);
    result = total;
  }
}

// A softmax over some positions, before its division: `weighted / total` is their attention output.
struct PartialSoftmax {
  float peak = -INFINITY;
  float total = 0;
  std::vector<float> weighted;

  void merge(const PartialSoftmax& next) {
    const float new_peak = std::max(peak, next.peak);
    const float own = exp_f32(peak - new_peak), other = exp_f32(next.peak - new_peak);
    peak = new_peak;
    total = std::fma(next.total, other, total * own);
    for (std::size_t i = 0; i < weighted.size(); ++i)
      weighted[i] = std::fma(next.weighted[i], other, weighted[i] * own);
  }
};

PartialSoftmax attend_tile(const Attention& op, const float* query, std::span<const CachedRow> history,
                           std::size_t offset, std::size_t first, std::size_t last) {
  PartialSoftmax tile{.weighted = std::vector<float>(op.head_width)};
  std::vector<float> scores;
  for (std::size_t position = first; position < last; ++position) {
    float dot = 0;
    for (std::size_t i = 0; i < op.head_width; ++i) dot = std::fma(query[i], history[position].key[offset + i], dot);
    scores.push_back(dot * op.scale);
    tile.peak = std::max(tile.peak, scores.back());
  }
  float lanes[kSumLanes] = {};
  for (std::size_t position = first; position < last; ++position) {
    const float weight = exp_f32(scores[position - first] - tile.peak);
    lanes[position % kSumLanes] += weight;
    for (std::size_t i = 0; i < op.head_width; ++i) {
      tile.weighted[i] = std::fma(weight, history[position].value[offset + i], tile.weighted[i]);
    }
  }
  tile.total = fold_lanes(lanes);
  return tile;
}

}  // namespace

void multiply(DataType type, const std::byte* weights, std::span<const float> bias, std::span<const float> input,
              std::span<float> output) {
  switch (type) {
    case DataType::q8_0:
      multiply_blocks<BlockQ8_0>(type, weights, input, output);
      break;
    case DataType::q4_0:
      multiply_blocks<BlockQ4_0>(type, weights, input, output);
      break;
    case DataType::q6_k:
      multiply_blocks<BlockQ6_K>(type, weights, input, output);
      break;
    case DataType::f32:
    case DataType::f16:
    case DataType::bf16:
      multiply_floats(type, weights, input, output);
  }
  for (std::size_t i = 0; i < bias.size(); ++i) output[i] += bias[i];
}

void normalize(const Norm& op, std::span<const float> input, std::span<float> output) {
  const std::size_t width = op.scale.size();
  for (std::size_t first = 0; first < input.size(); first += width) {
    const auto run = input.subspan(first, width);
    float sums[kSumLanes] = {}, squares[kSumLanes] = {};
    for (std::size_t i = 0; i < width; ++i) sums[i % kSumLanes] += run[i];
    const float mean = op.kind == NormKind::layer ? fold_lanes(sums) / static_cast<float>(width) : 0;
    for (std::size_t i = 0; i < width; ++i) {
      squares[i % kSumLanes] = std::fma(run[i] - mean, run[i] - mean, squares[i % kSumLanes]);
    }
    const float factor = 1 / std::sqrt(fold_lanes(squares) / static_cast<float>(width) + op.epsilon);
    for (std::size_t i = 0; i < width; ++i) {
      output[first + i] = (run[i] - mean) * factor * op.scale[i];
      if (!op.bias.empty()) output[first + i] += op.bias[i];
    }
  }
}

void rotate(const Rope& op, std::size_t position, std::span<const float> input, std::span<float> output) {
  std::ranges::copy(input, output.begin());
  const std::size_t pairs = op.frequencies.size();
  for (std::size_t i = 0; i < pairs; ++i) {
    const auto [cosine, sine] = portable_rotation(static_cast<float>(position) * op.frequencies[i]);
    for (std::size_t head = 0; head < input.size(); head += op.head_width) {
      const float x = input[head + i], y = input[head + pairs + i];
      output[head + i] = x * cosine - y * sine;
      output[head + pairs + i] = y * cosine + x * sine;
    }
  }
}

float activate(Activation activation, float x) {
  const float z = activation == Activation::silu ? x : x * std::fma(x * x, kGeluCubic, kGeluLinear);
  return x / (1 + exp_f32(-z));
}

float round_for_cache(DataType kv_type, float value) {
  return kv_type == DataType::f16 ? widen_f16(narrow_to_f16(value)) : value;
}

void attend(const Attention& op, std::span<const float> query, std::span<const CachedRow> history,
            std::span<float> output) {
  for (std::size_t head = 0; head < op.heads; ++head) {
    const std::size_t offset = head / (op.heads / op.kv_heads) * op.head_width;
    PartialSoftmax all{.weighted = std::vector<float>(op.head_width)};
    for (std::size_t first = first_visible(op, history.size() - 1); first < history.size();) {
      const std::size_t last = std::min(history.size(), (first / kKeyTile + 1) * kKeyTile);
      all.merge(attend_tile(op, &query[head * op.head_width], history, offset, first, last));
      first = last;
    }
    for (std::size_t i = 0; i < op.head_width; ++i) output[head * op.head_width + i] = all.weighted[i] / all.total;
  }
}

}  // namespace assay::reference
