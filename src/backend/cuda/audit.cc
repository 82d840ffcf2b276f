#include "backend/cuda/audit.h"

#include <algorithm>

#include "backend/audit_tools.h"
#include "backend/cuda/audit_trials.h"
#include "backend/cuda/fusion.h"

namespace assay {
namespace cuda {

KernelUses with_both_caches(KernelUses uses) {
  for (KernelUses::AttentionUse use : std::set(uses.attentions)) {
    use.kv_type = DataType::q8_0;
    if (use.head_width % info(use.kv_type).block_values == 0) uses.attentions.insert(use);
  }
  return uses;
}

Audit audit_kernels(const KernelTable& kernels, KernelUses uses, ProductSize large) {
  using auditing::name_of;
  uses.packed.erase(DataType::f32);
  uses.multiplied.erase(DataType::f32);
  std::erase_if(uses.attentions, [](const auto& use) { return use.kv_type == DataType::f32; });
  std::set<Half> halves;
  for (const DataType type : uses.packed) halves.insert(half_for(type));

  Trials trials(kernels);
  Audit audit;
  const auto check = [&](const std::string& kernel, const std::function<bool()>& trial) {
    auditing::record(audit, kernel, "cuda", trial);
  };
  for (const DataType type : uses.packed) {
    check("packing " + std::string(info(type).name), [&] { return trials.packing(type); });
  }
  for (const DataType type : uses.multiplied) {
    check("product " + std::string(info(type).name), [&] {
      return trials.product(type, 21, large.columns, 3) && trials.product(type, large.rows, kUnitColumns, large.tokens);
    });
  }
  for (const auto& use : uses.activations) {
    if (use.activation == Activation::sigmoid) continue;  // No product ends in it.
    for (const DataType type : uses.multiplied) {
      check("activation " + name_of(use.activation, use.gated), [&] { return trials.activation(type, use); });
    }
  }
  for (const auto& use : uses.norms) {
    for (const Half half : halves)
      check("norm " + std::string(name_of(use.kind)), [&] {
        // Each of these widths has a kernel of its own.
        return trials.norm(use, half, 264) && trials.norm(use, half, 4104) && trials.norm(use, half, 8200);
      });
  }
  for (const auto& use : uses.ropes) check("rope", [&] { return trials.rotations(static_cast<int>(use.pairs)); });
  for (const auto& use : uses.attentions) {
    const auto rope = std::ranges::find(uses.ropes, use.head_width, &KernelUses::RopeUse::head_width);
    const int pairs = rope == uses.ropes.end() ? 0 : static_cast<int>(rope->pairs);
    const bool normed = uses.norms.contains({NormKind::rms, false, use.head_width});
    const std::string cache(info(use.kv_type).name);
    check("store " + cache, [&] { return trials.store(use, pairs, normed); });
    const std::string name = (use.bidirectional ? "bidirectional attention " : "attention ") + cache;
    for (const Half half : halves) check(name, [&] { return trials.attention(use, half); });
  }
  for (const auto& use : uses.deltas) check("delta rule", [&] { return trials.delta_rule(use); });
  for (const Half half : halves) {
    if (!uses.deltas.empty())
      check("gate", [&] {
        return trials.gate(half, false, 48) && trials.gate(half, true, 48) && trials.gate(half, false, 160) &&
               trials.gate(half, true, 160);
      });
    if (uses.experts) check("experts", [&] { return trials.experts(half, 3) && trials.experts(half, 30); });
    if (uses.adapters) check("adapter", [&] { return trials.adapter(half); });
  }
  if (uses.gradients) {
    check("float product", [&] { return trials.float_product(); });
    check("training rows", [&] {
      return trials.training_rows(NormKind::rms, Activation::silu) &&
             trials.training_rows(NormKind::layer, Activation::gelu_tanh) &&
             trials.training_rows(NormKind::layer, Activation::gelu_erf);
    });
    check("softmax", [&] { return trials.softmax(); });
  }
  check("draw", [&] { return trials.draw(); });
  return audit;
}

}  // namespace cuda

Audit audit_gpu(const Program& program) {
  Program converted = program;
  if (!program.learns()) cuda::fuse(converted);
  cuda::convert_weights(converted);
  return cuda::audit_kernels({}, cuda::with_both_caches(KernelUses::of(converted, DataType::f16)));
}

Audit audit_gpu() { return cuda::audit_kernels({}, cuda::with_both_caches(KernelUses::all())); }

}  // namespace assay
