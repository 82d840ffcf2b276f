// Makes back ends. Each copies the Program's weights, so the model's files leave resident memory as it is made.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "program/backend.h"
#include "program/program.h"

namespace assay {

// Plain scalar code on one thread: the definition of the CPU's arithmetic.
std::unique_ptr<Backend> make_reference_backend(Program program, Capacity capacity);

struct CpuOptions {
  std::size_t threads = 1;
  std::string isa;  // One of `instruction_sets()`; empty for the best.
};

// The instruction sets that both this build and this CPU have, the best first. The last is "scalar".
std::vector<std::string> instruction_sets();

// Gives the reference's bits on every instruction set; for "scalar" it is the reference. Throws `InputError` for an
// instruction set that is not available.
std::unique_ptr<Backend> make_cpu_backend(Program program, Capacity capacity, const CpuOptions& options);

}  // namespace assay
