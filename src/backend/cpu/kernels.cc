#include "backend/cpu/targets.h"

#include <hwy/targets.h>

#include "backend/cpu/kernels.h"
#include "base/arm_features.h"

namespace assay::cpu {

// Each kernel file is compiled once for each target, into that target's namespace.
#define ASSAY_DECLARE(name, target)        \
  namespace N_##target {                   \
    void fill_product_kernels(Kernels&);   \
    void fill_row_kernels(Kernels&);       \
    void fill_attention_kernels(Kernels&); \
    void fill_delta_kernels(Kernels&);     \
    void fill_float_kernels(Kernels&);     \
    void fill_gradient_kernels(Kernels&);  \
  }
ASSAY_FOR_EACH_TARGET(ASSAY_DECLARE)

// Ice Lake fetches several streams a quarter faster than one, and Zen 5 one a tenth faster than several.
static bool prefers_one_stream() {
#if defined(__x86_64__)
  // Zen 5 is AMD's first with this extension. Compilers before GCC 14 have no name for the family.
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#else
  return false;
#endif
}

std::vector<Kernels> available_kernels() {
  std::int64_t supported = hwy::SupportedTargets();
  // The kernels use no BF16 instruction, so this target also serves the many CPUs that have only the dot product.
  if ((supported & HWY_NEON) != 0 && has_arm_dot_product()) supported |= HWY_NEON_BF16;

  std::vector<Kernels> tables;
#define ASSAY_OFFER(name, target)                        \
  if ((supported & HWY_##target) != 0) {                 \
    Kernels& table = tables.emplace_back(Kernels{name}); \
    N_##target::fill_product_kernels(table);             \
    N_##target::fill_row_kernels(table);                 \
    N_##target::fill_attention_kernels(table);           \
    N_##target::fill_delta_kernels(table);               \
    N_##target::fill_float_kernels(table);               \
    N_##target::fill_gradient_kernels(table);            \
  }
  ASSAY_FOR_EACH_TARGET(ASSAY_OFFER)
  for (Kernels& table : tables) {
    table.layout = table.reads_by_group && prefers_one_stream() ? Layout::by_group : Layout::by_plane;
  }
  return tables;
}

}  // namespace assay::cpu
