#pragma once

#include <span>
#include <vector>

#include "backend/cpu/panels.h"
#include "backend/cpu/thread_pool.h"
#include "backend/load_hooks.h"
#include "base/page_buffer.h"
#include "program/program.h"

namespace assay::cpu {

// All of a Program's matrices, packed into one allocation. The file's pages leave resident memory as they are read.
class PackedWeights {
 public:
  PackedWeights(std::span<const Matrix> sources, Layout layout, ThreadPool& pool, const LoadHooks& hooks = {});

  const PackedMatrix& operator[](WeightId id) const { return matrices_[id]; }

 private:
  std::vector<PackedMatrix> matrices_;
  PageBuffer memory_;
};

}  // namespace assay::cpu
