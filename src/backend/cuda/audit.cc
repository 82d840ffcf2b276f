#include "backend/cuda/audit.h"

#include <algorithm>

#include "backend/audit_tools.h"
#include "backend/cuda/audit_trials.h"
#include "backend/cuda/fusion.h"

namespace assay {
namespace cuda {

Audit audit_kernels(const KernelTable& kernels, KernelUses uses, ProductSize large) {
  using auditing::name_of;
  uses.packed.erase(DataType::f32);
  uses.multiplied.erase(DataType::f32);
  std::erase_if(uses.attentions,
                [](const auto& use) { return use.kv_type != DataType::f16 || use.head_width > kMostHeadWidth; });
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
    // The first is long enough for every pipeline to wrap around.
    check("product " + std::string(info(type).name), [&] {
      return trials.product(type, 21, 1110, 3) && trials.product(type, large.rows, kUnitColumns, large.tokens);
    });
  }
  for (const auto& use : uses.activations) {
    for (const DataType type : uses.multiplied) {
      check("activation " + name_of(use.activation, use.gated), [&] { return trials.activation(type, use); });
    }
  }
  for (const auto& use : uses.norms) {
    for (const Half half : halves)
      check("norm " + std::string(name_of(use.kind)), [&] {
        // Wide rows have a kernel of their own.
        return trials.norm(use, half, 264) && trials.norm(use, half, 4104);
      });
  }
  for (const auto& use : uses.ropes) check("rope", [&] { return trials.rotations(static_cast<int>(use.pairs)); });
  for (const auto& use : uses.attentions) {
    const auto rope = std::ranges::find(uses.ropes, use.head_width, &KernelUses::RopeUse::head_width);
    const int pairs = rope == uses.ropes.end() ? 0 : static_cast<int>(rope->pairs);
    const bool normed = uses.norms.contains({NormKind::rms, false, use.head_width});
    check("store f16", [&] { return trials.store(use, pairs, normed); });
    for (const Half half : halves) check("attention f16", [&] { return trials.attention(use, half); });
  }
  check("draw", [&] { return trials.draw(); });
  return audit;
}

}  // namespace cuda

Audit audit_gpu(const Program& program) {
  Program converted = program;
  cuda::fuse(converted);
  cuda::convert_weights(converted);
  return cuda::audit_kernels({}, KernelUses::of(converted, DataType::f16));
}

Audit audit_gpu() { return cuda::audit_kernels({}, KernelUses::all()); }

}  // namespace assay
