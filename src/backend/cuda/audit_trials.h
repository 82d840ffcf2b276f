// Each method runs one kernel on seeded inputs, and says whether it agrees with the scalar reference. A NaN never does.
// A kernel that reads another's output gets it from the host, so that a fault shows in one trial alone; only the
// packing of weights lies behind several.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "backend/cuda/audit.h"
#include "backend/cuda/device_store.h"

namespace assay::cuda {

class Trials {
 public:
  explicit Trials(const KernelTable& kernels) : kernels_(kernels), store_(device_) {}

  bool packing(DataType type);
  bool product(DataType type, int rows, int columns, int tokens);
  bool activation(DataType type, const KernelUses::ActivationUse& use);

  // With the sum that comes before it.
  bool norm(const KernelUses::NormUse& use, Half half, int width);

  bool rotations(int pairs);

  // The norm and the turn of each head, and the writing of the cache.
  bool store(const KernelUses::AttentionUse& use, int pairs, bool normed);

  bool attention(const KernelUses::AttentionUse& use, Half half);
  bool delta_rule(const KernelUses::DeltaUse& use);
  bool gate(Half half, bool normed, int width);

  // The routing, a product over a stack, and the combination.
  bool experts(Half half, int rows);

  // In a gated MLP, with a row that has none.
  bool adapter(Half half);

  bool draw();

  // Those of training_kernels.h.
  bool float_product();
  bool training_rows(NormKind kind, Activation activation);
  bool softmax();

 private:
  // By the length of the difference, over that of `expected`.
  static bool close(std::span<const float> actual, std::span<const float> expected, double tolerance);

  struct Weights {
    DeviceMatrix packed;
    std::vector<float> values;
  };
  Weights random_weights(DataType type, int rows, int columns);
  std::vector<float> floats(std::size_t count, float spread = 1, float mean = 0);

  template <class Element>
  Element* send(const std::vector<Element>& values);
  template <class Element>
  std::vector<Element> fetch(const Element* from, std::size_t count);

  // Rounds `values` in place.
  PackedInput send_input(std::span<float> values, int tokens, Half half);
  std::vector<float> fetch_input(PackedInput input, int tokens, int columns);

  const KernelTable kernels_;
  Device device_;
  DeviceStore store_;
  Memory pinned_;
  std::size_t pinned_bytes_ = 0;
  std::mt19937 random_{1};
};

template <class Element>
Element* Trials::send(const std::vector<Element>& values) {
  if (values.empty()) return nullptr;
  auto* copy = store_.allocate<Element>(values.size());
  device_.copy(copy, values.data(), values.size() * sizeof(Element));
  return copy;
}

template <class Element>
std::vector<Element> Trials::fetch(const Element* from, std::size_t count) {
  const std::size_t bytes = count * sizeof(Element);
  if (bytes > pinned_bytes_) pinned_ = device_.allocate_pinned(pinned_bytes_ = bytes);
  device_.copy(pinned_.get(), from, bytes);
  device_.wait();
  return {static_cast<Element*>(pinned_.get()), static_cast<Element*>(pinned_.get()) + count};
}

}  // namespace assay::cuda
