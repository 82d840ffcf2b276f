#include "backend/cpu/audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "backend/audit_tools.h"
#include "backend/backends.h"
#include "backend/cpu/audit_trials.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace assay {
namespace cpu {
namespace {

using auditing::name_of;

// Two whole panels, and one that ends inside a vector.
constexpr std::size_t kRows = 2 * kPanelRows + 13;

// Some whole vectors, and a part of one.
constexpr std::size_t kRowWidth = 8 * kSumLanes + 11;

// `size`, less as many whole `period`s as bring it down to `most`.
std::size_t shortened(std::size_t size, std::size_t most, std::size_t period) {
  return size <= most ? size : size - (size - most + period - 1) / period * period;
}

// Several blocks; for floats, the last is a part of one.
std::size_t columns_for(DataType type) {
  return std::max<std::size_t>(2 * info(type).block_values, 96) + (is_quantized(type) ? 0 : 5);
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
    check("packing", info(type).name, [&] { return packing_agrees(matrix(type)); });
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

  void store(const KernelUses::AttentionUse& use) {
    check("store", info(use.kv_type).name, [&] {
      const std::vector<float> keys = floats((kPageTokens + 3) * use.head_width), values = floats(keys.size());
      return store_agrees(kernels_, {use.kv_type, use.head_width, keys, values});
    });
  }

  // The queries' rows lie on both sides of a tile's edge. With a window it is the second, so that a tile is skipped.
  void attention(const KernelUses::AttentionUse& use) {
    check("attention", info(use.kv_type).name, [&] {
      const std::size_t width = use.head_width, rows = (kMaxQueries + use.group - 1) / use.group;
      const std::size_t length = (use.window == 0 ? 1 : 2) * kKeyTile + (rows + 1) / 2;
      const Attention op{use.group, 1, width, 1 / std::sqrt(static_cast<float>(width)), use.window};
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

KernelUses KernelUses::of(const Program& program, DataType kv_type) {
  KernelUses uses;
  for (const Matrix& weight : program.weights) uses.packed.insert(weight.type());
  const auto multiplies = [&](WeightId id) { uses.multiplied.insert(program.weights[id].type()); };
  const Overloaded note{
      [&](const Embed& op) { uses.adds = uses.adds || op.positions; },
      [&](const Norm& op) {
        uses.norms.insert({op.kind, !op.bias.empty(), shortened(op.scale.size(), 256, kSumLanes)});
      },
      [&](const Linear& op) {
        for (const auto& projection : op.projections) multiplies(projection.map.weight);
      },
      [&](const Rope& op) { uses.ropes.insert({op.head_width, op.frequencies.size()}); },
      [&](const Attention& op) {
        ensure(op.head_width % 16 == 0 && op.head_width <= kMaxHeadWidth, "the kernels take this head width");
        uses.attentions.insert(
            {kv_type, op.head_width, op.heads / op.kv_heads, shortened(op.window, kKeyTile, kKeyTile)});
      },
      [&](const Mlp& op) {
        if (op.gate) multiplies(op.gate->weight);
        multiplies(op.up.weight);
        multiplies(op.down.weight);
        uses.activations.insert({op.activation, op.gate.has_value()});
      },
      [&](const Add&) { uses.adds = true; },
  };
  for (const Op& op : program.ops) std::visit(note, op);
  multiplies(program.head.weight);
  return uses;
}

KernelUses KernelUses::all() {
  using enum DataType;
  KernelUses uses{.packed = {f32, f16, bf16, q8_0, q4_0, q6_k}, .ropes = {{64, 32}, {48, 19}}, .adds = true};
  uses.multiplied = uses.packed;
  for (const bool with : {false, true}) {
    for (const NormKind kind : {NormKind::rms, NormKind::layer})
      uses.norms.insert({{kind, with, 64}, {kind, with, kRowWidth}});
    uses.activations.insert({{Activation::silu, with}, {Activation::gelu_tanh, with}});
  }
  for (const DataType type : {f32, f16}) {
    uses.attentions.insert(
        {{type, 16, 1, 3}, {type, 64, 3, 0}, {type, 80, 1, 0}, {type, 128, 8, 100}, {type, kMaxHeadWidth, 2, 0}});
  }
  return uses;
}

Audit audit_kernels(const Kernels& kernels, const KernelUses& uses) { return Auditor(kernels).run(uses); }

}  // namespace cpu

Audit audit_cpu(const Program& program, DataType kv_type, const std::string& isa) {
  if (!isa.empty()) check_instruction_set(isa);
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    if (isa.empty() || isa == kernels.isa) return cpu::audit_kernels(kernels, cpu::KernelUses::of(program, kv_type));
  }
  return {};
}

Audit audit_cpu() {
  Audit audit;
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    std::ranges::move(cpu::audit_kernels(kernels, cpu::KernelUses::all()), std::back_inserter(audit));
  }
  return audit;
}

}  // namespace assay
