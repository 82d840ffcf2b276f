// The audit of the GPU's kernels. Each is held to the scalar reference within what its 16-bit values explain, and to
// the same bits in every way that its work can be cut into blocks.
#pragma once

#include "backend/audit.h"
#include "backend/audit_uses.h"
#include "backend/cuda/training_kernels.h"

namespace assay::cuda {

struct KernelTable {
  decltype(&cuda::look_up) look_up = cuda::look_up;
  decltype(&cuda::multiply) multiply = cuda::multiply;
  decltype(&cuda::normalize) normalize = cuda::normalize;
  decltype(&cuda::tabulate) tabulate = cuda::tabulate;
  decltype(&cuda::prepare_heads) prepare_heads = cuda::prepare_heads;
  decltype(&cuda::attend) attend = cuda::attend;
  decltype(&cuda::gate_heads) gate_heads = cuda::gate_heads;
  decltype(&cuda::recur) recur = cuda::recur;
  decltype(&cuda::route) route = cuda::route;
  decltype(&cuda::combine) combine = cuda::combine;
  decltype(&cuda::adapt) adapt = cuda::adapt;
  decltype(&cuda::accumulate) accumulate = cuda::accumulate;
  decltype(&cuda::map_elements) map_elements = cuda::map_elements;
  decltype(&cuda::normalize_runs) normalize_runs = cuda::normalize_runs;
  decltype(&cuda::turn_heads) turn_heads = cuda::turn_heads;
  decltype(&cuda::softmax_rows) softmax_rows = cuda::softmax_rows;
  decltype(&cuda::draw_candidates) draw_candidates = cuda::draw_candidates;
};

// By default, a little more than the largest block, and than the longest ring.
struct ProductSize {
  int rows = 270;
  int tokens = 259;
  int columns = 8300;
};

// Adds a Q8_0 cache to each use of attention whose heads allow one.
KernelUses with_both_caches(KernelUses uses);

// Leaves out the uses that the GPU has no kernel for.
Audit audit_kernels(const KernelTable& kernels, KernelUses uses, ProductSize large = {});

}  // namespace assay::cuda
