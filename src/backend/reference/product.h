// y = W x + bias for any number of inputs, cut into parts that threads may compute at the same time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "format/data_type.h"

namespace assay::reference {

// It views what it is given.
class Product {
 public:
  // Rows of `columns` values, as a file stores them.
  struct Weights {
    DataType type;
    const std::byte* data;
    std::size_t rows;
    std::size_t columns;
  };

  // `inputs` lie one after another, and so do `outputs`. An empty `bias` is none.
  Product(const Weights& weights, std::span<const float> bias, std::span<const float> inputs, std::span<float> outputs);

  std::size_t parts() const;

  // Some rows of the weights, decoded once, times every input.
  void compute(std::size_t part) const;

 private:
  Weights weights_;
  std::span<const float> bias_;
  std::span<const float> inputs_;
  std::span<float> outputs_;

  // For quantised weights, the inputs rounded to 8 bits: a whole number for each, and a step for each block.
  std::vector<float> codes_;
  std::vector<float> steps_;
};

}  // namespace assay::reference
