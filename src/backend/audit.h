// The kernel audit: it runs fast kernels on small seeded inputs against the scalar reference, and so finds a bad
// compiler, library or chip before any answer depends on it. Its work does not grow with a model's layers or widths.
//
// Before making a back end:
//
//   const Audit audit = on_gpu ? audit_gpu(program) : audit_cpu(program, kv_type, isa);
//   require_passed(audit);
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "program/program.h"

namespace assay {

struct KernelResult {
  std::string kernel;  // Such as "product q8_0".
  std::string target;  // An instruction set, or "cuda".
  bool passed;
  double seconds;
};

// Each kernel appears once for each target.
using Audit = std::vector<KernelResult>;

// The kernels that `program` will use, bit for bit. `isa` is as in `CpuOptions`; "scalar" has nothing to audit.
Audit audit_cpu(const Program& program, DataType kv_type, const std::string& isa);

// Every kernel, on every instruction set of this CPU.
Audit audit_cpu();

// The same for the GPU, within a tolerance. They throw `InputError` where `find_gpu` or `gpu_needs` would.
Audit audit_gpu(const Program& program);
Audit audit_gpu();

double total_seconds(const Audit& audit);

// A failed check, not bad input: Assay exits with status 1.
class KernelMismatch : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws `KernelMismatch`, with a sentence that names the first target that failed, its bad kernels and a way round.
void require_passed(const Audit& audit);

}  // namespace assay
