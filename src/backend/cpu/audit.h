// The audit of one table of kernels.
#pragma once

#include "backend/audit.h"
#include "backend/audit_uses.h"
#include "backend/cpu/kernels.h"

namespace assay::cpu {

Audit audit_kernels(const Kernels& kernels, const KernelUses& uses);

}  // namespace assay::cpu
