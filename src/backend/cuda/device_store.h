// Owns the back end's memory on the device, and brings weights there. They travel in pieces through two pinned
// buffers, so that the host reads one piece while the device copies and packs the other.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "backend/cuda/kernels.h"
#include "format/matrix.h"

namespace assay::cuda {

// Half of a tile: up to 8 rows of a matrix, then zeros.
struct RowGroup {
  const Matrix* matrix;
  std::size_t first_row;  // May lie past the matrix's end.
};

// The groups that cover a matrix in whole tiles.
std::vector<RowGroup> groups_of(const Matrix& matrix);

class DeviceStore {
 public:
  // Told of each piece that has been read, until `finish`.
  using OnRows = std::function<void(const Matrix&, std::size_t rows)>;

  explicit DeviceStore(Device& device, OnRows on_rows = {}) : device_(device), on_rows_(std::move(on_rows)) {}

  template <class Element>
  Element* allocate(std::size_t count) {
    return static_cast<Element*>(owned_.emplace_back(device_.allocate(count * sizeof(Element))).get());
  }

  // Null for no values.
  const float* upload(std::span<const float> values);

  // An even number of groups, whose matrices agree in type and columns. The file's pages leave resident memory.
  DeviceMatrix upload(std::span<const RowGroup> groups);

  // Zeroed.
  PackedInput allocate_input(int tokens, int columns, Half half);

  // Waits for the uploads, and frees their buffers.
  void finish();

 private:
  struct Buffer {
    Memory pinned;
    Memory on_device;
    std::size_t bytes = 0;
  };

  Device& device_;
  OnRows on_rows_;
  std::vector<Memory> owned_;
  Buffer buffers_[2];
  int next_buffer_ = 0;
};

}  // namespace assay::cuda
