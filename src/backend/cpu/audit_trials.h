// Each function runs one kernel on the inputs that it is given, and says whether it gave the scalar code's bits and
// wrote nothing beside them. A NaN never agrees. The audit and the kernels' tests differ only in their inputs.
//
// A kernel that reads another's output gets it from scalar code, so that a fault shows in one trial alone.
#pragma once

#include <cstddef>
#include <span>

#include "backend/audit_tools.h"
#include "backend/cpu/kernels.h"

namespace assay::cpu {

using FloatSpan = std::span<const float>;

// Packs the weights into panels, and looks up every row again.
bool packing_agrees(const Kernels& kernels, const Matrix& weights);

// `input` holds some tokens of `columns` values.
bool input_agrees(const Kernels& kernels, bool rounded, FloatSpan input, std::size_t columns);

// `input` holds up to `kTokenGroup` tokens. Multiplies the first one, then the first two, and so on.
bool product_agrees(const Kernels& kernels, const Matrix& weights, FloatSpan bias, FloatSpan input);

// These run both in place and into another row.
bool norm_agrees(const Kernels& kernels, const Norm& op, FloatSpan input);
bool rope_agrees(const Kernels& kernels, const Rope& op, std::size_t position, FloatSpan input);
bool add_agrees(const Kernels& kernels, FloatSpan left, FloatSpan right);

bool add_scaled_agrees(const Kernels& kernels, float weight, FloatSpan input, FloatSpan sum);

// The convolution and the recurrence: in place, and from one slot into another. It also runs `normalize`.
bool delta_rule_agrees(const Kernels& kernels, const auditing::DeltaTrial& trial);

// An empty `gate` is none.
bool activation_agrees(const Kernels& kernels, Activation activation, FloatSpan gate, FloatSpan values);

// Adds the update to the last of `rows` outputs, then to the last two, and so on.
bool update_agrees(const Kernels& kernels, const LowRank& update, std::size_t rows, FloatSpan inputs,
                   FloatSpan outputs);

// Every row of the weights, from their panels.
bool unpacking_agrees(const Kernels& kernels, const Matrix& weights);

// M^T M for a matrix of `columns` columns: through `transpose`, and through strides alone.
bool transposed_product_agrees(const Kernels& kernels, FloatSpan matrix, std::size_t columns);

// The softmax, and its gradient.
bool softmax_gradient_agrees(const Kernels& kernels, FloatSpan scores, FloatSpan gradient);
bool norm_gradient_agrees(const Kernels& kernels, const Norm& op, FloatSpan input, FloatSpan gradient);
bool activation_gradient_agrees(const Kernels& kernels, Activation activation, FloatSpan input, FloatSpan gradient,
                                FloatSpan factor);

// One KV head's keys and values, from position 0 on. The rest of its last page holds NaNs.
struct History {
  DataType type;
  std::size_t width;
  FloatSpan keys;
  FloatSpan values;

  std::size_t length() const { return keys.size() / width; }
};

bool store_agrees(const Kernels& kernels, const History& history);

// `queries` holds up to `kMaxQueries` heads: those of the history's last rows, with `op.heads / op.kv_heads` to a row.
// Attends with them all, and with the last one, the last two and so on up to `kQueryGroup`.
bool attention_agrees(const Kernels& kernels, const Attention& op, const History& history, FloatSpan queries);

}  // namespace assay::cpu
