// Turns a Batch into the tables that the kernels read, and sends them in one copy.
#pragma once

#include <compare>
#include <cstddef>
#include <vector>

#include "backend/cuda/device_adapters.h"
#include "backend/cuda/fusion.h"
#include "backend/cuda/kernels.h"

namespace assay::cuda {

// All that a step's launches depend on. Steps of one shape can replay one graph.
struct StepShape {
  int rows;
  int spans;
  int items;     // Rounded up, so that it changes seldom as sequences grow.
  bool splits;   // Each attention item is one tile of one row.
  bool adapted;  // Some row has an adapter.
  auto operator<=>(const StepShape&) const = default;
};

// On the device. Each table's place follows from the shape.
struct StepView {
  StepShape shape;
  const RowFacts* rows;
  const int* output_rows;
  const int* span_starts;
  const int* first_items;
  const AttentionItem* items;
  const PageId* pages;
  const PageId* window_pages;
};

// The most items of a step that splits, which bounds the memory for their partial results.
inline constexpr int kMostSplitItems = 4096;
int most_split_items(const Capacity& capacity);

class StepTables {
 public:
  StepTables(Device& device, const Fusion& fusion, const Capacity& capacity, std::size_t context);

  // Waits only for the copy of the step before the last, so the host prepares a step while another runs.
  StepView send(const Batch& batch, const DeviceAdapters& adapters);

 private:
  bool split_items(const Batch& batch);
  void walk_items(const Batch& batch);

  Device& device_;
  int group_;
  int window_;
  int most_split_items_;
  std::size_t bytes_;         // Of all tables but the window pool's pages,
  std::size_t window_bytes_;  // which follow.
  Memory pinned_[2];
  Memory on_device_;
  int next_buffer_ = 0;

  std::vector<RowFacts> rows_;
  std::vector<int> span_starts_;
  std::vector<int> first_items_;
  std::vector<AttentionItem> items_;
};

}  // namespace assay::cuda
