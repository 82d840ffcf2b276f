// Shares matrix products among the threads. Each call is one phase of a step, made by every worker.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace assay::cpu {

// A matrix with its packed input.
struct Projection {
  const PackedMatrix* weights;
  const float* bias;
  PackedInput input;
  float* output = nullptr;  // One row of `weights->rows` floats for each token.
};

void project(const Kernels& kernels, ThreadPool::Worker& worker, std::span<const Projection> projections,
             std::size_t tokens);

// The first half of an MLP. Its result goes straight into the packed input of the second half.
struct Expansion {
  Activation activation;
  std::optional<Projection> gate;
  Projection up;
  PackedInput hidden;
};

void expand(const Kernels& kernels, ThreadPool::Worker& worker, const Expansion& expansion, std::size_t tokens);

}  // namespace assay::cpu
