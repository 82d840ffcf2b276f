#include "backend/cpu/audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "backend/audit_tools.h"
#include "backend/backends.h"
#include "backend/cpu/audit_trials.h"
#include "base/error.h"

namespace assay {
namespace cpu {
namespace {

using auditing::name_of;

// Two whole panels, and one that ends inside a vector.
constexpr std::size_t kRows = 2 * kPanelRows + 13;

// Some whole vectors, and a part of one.
constexpr std::size_t kRowWidth = 8 * kSumLanes + 11;

// Several blocks, and more groups than the tiles take in one turn; for floats, the last is a part of one.
std::size_t columns_for(DataType type) {
  return is_quantized(type) ? std::max<std::size_t>(2 * info(type).block_values, 288) : 149;
}

class Auditor {
 public:
  explicit Auditor(const Kernels& kernels) : kernels_(kernels) {}

  Audit run(const KernelUses& uses) {
    for (const DataType type : uses.packed) packing(type);
    for (const DataType type : uses.multiplied) input(type);
    for (const DataType type : uses.multiplied) product(type);
    for (const auto& use : uses.norms) norm(use);
    for (const auto& use : uses.ropes) rope(use);
    for (const auto& use : uses.activations) activation(use);
    if (uses.adds) add();
    for (const auto& use : uses.attentions) store(use);
    for (const auto& use : uses.attentions) attention(use);
    for (const auto& use : uses.deltas) delta_rule(use);
    if (uses.experts) add_scaled();
    if (uses.adapters) adapter();
    if (uses.gradients) gradients(uses);
    return audit_;
  }

 private:
  void check(std::string_view kernel, std::string_view variant, const std::function<bool()>& trial) {
    auditing::record(audit_, fmt::format("{}{}{}", kernel, variant.empty() ? "" : " ", variant), kernels_.isa, trial);
  }

  std::vector<float> floats(std::size_t count, float spread = 1, float mean = 0) {
    return auditing::random_floats(random_, count, spread, mean);
  }

  // It lasts until the next call.
  Matrix matrix(DataType type) {
    stored_ = auditing::random_weights(random_, type, kRows, columns_for(type));
    return Matrix(Tensor{"", type, {kRows, columns_for(type)}, stored_});
  }

  void packing(DataType type) {
    check("packing", info(type).name, [&] { return packing_agrees(kernels_, matrix(type)); });
  }

  void input(DataType type) {
    check("input", is_quantized(type) ? "8-bit" : "float", [&] {
      const std::size_t columns = columns_for(type);
      std::vector<float> tokens = floats((kTokenGroup + 1) * columns);
      std::fill_n(tokens.begin(), kInputBlock, 0.0F);  // A block of zeros takes a path of its own.
      return input_agrees(kernels_, is_quantized(type), tokens, columns);
    });
  }

  void product(DataType type) {
    check("product", info(type).name, [&] {
      const Matrix weights = matrix(type);
      const std::vector<float> tokens = floats(kTokenGroup * weights.columns());
      return product_agrees(kernels_, weights, {}, tokens) && product_agrees(kernels_, weights, floats(kRows), tokens);
    });
  }

  void norm(const KernelUses::NormUse& use) {
    check("norm", name_of(use.kind), [&] {
      const Norm op{use.kind, 1e-5F, floats(use.width), floats(use.biased ? use.width : 0)};
      return norm_agrees(kernels_, op, floats(8 * use.width, 2, 1));
    });
  }

  void rope(const KernelUses::RopeUse& use) {
    check("rope", "", [&] {
      const Rope op{use.head_width, floats(use.pairs, 0.1F, 1)};
      return rope_agrees(kernels_, op, 1000, floats(3 * use.head_width));
    });
  }

  void activation(const KernelUses::ActivationUse& use) {
    check("activation", name_of(use.activation, use.gated), [&] {
      // The wider spread reaches both ends of the exponential's range.
      return std::ranges::all_of(std::initializer_list<float>{2, 60}, [&](float spread) {
        const std::vector<float> gate = floats(use.gated ? kRowWidth : 0, spread);
        return activation_agrees(kernels_, use.activation, gate, floats(kRowWidth, spread));
      });
    });
  }

  void add() {
    check("add", "", [&] {
      const std::vector<float> left = floats(kRowWidth);
      return add_agrees(kernels_, left, floats(kRowWidth));
    });
  }

  void add_scaled() {
    check("weighted sum", "", [&] {
      const std::vector<float> input = floats(kRowWidth);
      return add_scaled_agrees(kernels_, 0.3F, input, floats(kRowWidth));
    });
  }

  void adapter() {
    check("adapter", "", [&] {
      constexpr std::size_t kRank = 5, kInputs = 9, kColumns = 43;
      const std::vector<float> down = floats(kRank * kColumns), up = floats(kRank * (kRowWidth + 1));
      const std::vector<float> inputs = floats(kInputs * kColumns);
      return update_agrees(kernels_, {kRank, 0.3F, down.data(), up.data(), kRowWidth + 1}, kInputs, inputs,
                           floats(kInputs * kRowWidth));
    });
  }

  void gradients(const KernelUses& uses) {
    for (const DataType type : uses.multiplied)
      check("unpacking", "", [&] { return unpacking_agrees(kernels_, matrix(type)); });
    check("transposed product", "", [&] { return transposed_product_agrees(kernels_, floats(35 * kRows), kRows); });
    // The wider spread reaches chances that vanish.
    for (const float spread : {2.0F, 30.0F}) {
      const std::vector<float> input = floats(kRowWidth, spread, 1), gradient = floats(kRowWidth);
      check("gradient", "softmax", [&] { return softmax_gradient_agrees(kernels_, input, gradient); });
      for (const auto& use : uses.norms) {
        const Norm op{use.kind, 1e-5F, floats(kRowWidth), {}};
        check("gradient", "norm", [&] { return norm_gradient_agrees(kernels_, op, input, gradient); });
      }
      for (const auto& use : uses.activations) {
        if (use.activation == Activation::sigmoid) continue;
        const std::vector<float> factor = floats(use.gated ? kRowWidth : 0);
        check("gradient", "activation",
              [&] { return activation_gradient_agrees(kernels_, use.activation, input, gradient, factor); });
      }
    }
  }

  void delta_rule(const KernelUses::DeltaUse& use) {
    check("delta rule", "", [&] { return delta_rule_agrees(kernels_, {random_, use, 7}); });
  }

  void store(const KernelUses::AttentionUse& use) {
    ensure(use.head_width % 16 == 0 && use.head_width <= kMaxHeadWidth, "the kernels take this head width");
    check("store", info(use.kv_type).name, [&] {
      const std::vector<float> keys = floats((kPageTokens + 3) * use.head_width), values = floats(keys.size());
      return store_agrees(kernels_, {use.kv_type, use.head_width, keys, values});
    });
  }

  // The queries' rows lie on both sides of a tile's edge. With a window it is the second, so that a tile is skipped.
  void attention(const KernelUses::AttentionUse& use) {
    check(use.bidirectional ? "bidirectional attention" : "attention", info(use.kv_type).name, [&] {
      const std::size_t width = use.head_width, rows = (kMaxQueries + use.group - 1) / use.group;
      const std::size_t length = (use.window == 0 ? 1 : 2) * kKeyTile + (rows + 1) / 2;
      Attention op{use.group, 1, width, 1 / std::sqrt(static_cast<float>(width)), use.window};
      op.bidirectional = use.bidirectional;
      const std::vector<float> keys = floats(length * width), values = floats(keys.size());
      return attention_agrees(kernels_, op, {use.kv_type, width, keys, values}, floats(kMaxQueries * width));
    });
  }

  const Kernels& kernels_;
  std::mt19937 random_{1};
  std::vector<std::byte> stored_;
  Audit audit_;
};

}  // namespace

Audit audit_kernels(const Kernels& kernels, const KernelUses& uses) { return Auditor(kernels).run(uses); }

}  // namespace cpu

Audit audit_cpu(const Program& program, DataType kv_type, const std::string& isa) {
  if (!isa.empty()) check_instruction_set(isa);
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    if (isa.empty() || isa == kernels.isa) return cpu::audit_kernels(kernels, KernelUses::of(program, kv_type));
  }
  return {};
}

Audit audit_cpu() {
  Audit audit;
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    std::ranges::move(cpu::audit_kernels(kernels, KernelUses::all()), std::back_inserter(audit));
  }
  return audit;
}

}  // namespace assay
