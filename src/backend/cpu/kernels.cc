#include "backend/cpu/targets.h"

#include <hwy/targets.h>

#include "backend/cpu/kernels.h"

namespace assay::cpu {

// Each kernel file is compiled once for each target, into that target's namespace.
#define ASSAY_DECLARE(name, target)        \
  namespace N_##target {                   \
    void fill_product_kernels(Kernels&);   \
    void fill_row_kernels(Kernels&);       \
    void fill_attention_kernels(Kernels&); \
  }
ASSAY_FOR_EACH_TARGET(ASSAY_DECLARE)

std::vector<Kernels> available_kernels() {
  std::vector<Kernels> tables;
#define ASSAY_OFFER(name, target)                        \
  if ((hwy::SupportedTargets() & HWY_##target) != 0) {   \
    Kernels& table = tables.emplace_back(Kernels{name}); \
    N_##target::fill_product_kernels(table);             \
    N_##target::fill_row_kernels(table);                 \
    N_##target::fill_attention_kernels(table);           \
  }
  ASSAY_FOR_EACH_TARGET(ASSAY_OFFER)
  return tables;
}

}  // namespace assay::cpu
