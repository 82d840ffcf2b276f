#include "backend/cuda/step_tables.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/error.h"

namespace assay::cuda {
namespace {

// To one of four sizes between two powers of two.
int round_up_items(std::size_t items) {
  const int grain = std::max(4, static_cast<int>(std::bit_floor(items) / 4));
  return divide_up(static_cast<int>(items), grain) * grain;
}

}  // namespace

int most_split_items(const Capacity& capacity) {
  return static_cast<int>(
      std::min<std::size_t>(kMostSplitItems, capacity.pages * kPageTokens / kKeyTile + capacity.rows));
}

StepTables::StepTables(Device& device, const Fusion& fusion, const Capacity& capacity, std::size_t context)
    : device_(device),
      group_(static_cast<int>(fusion.group)),
      window_(static_cast<int>(fusion.widest_window)),
      most_split_items_(most_split_items(capacity)) {
  const std::size_t walked = capacity.rows * (fusion.group / kBlockQueries + 1) + capacity.rows;
  items_.reserve(round_up_items(std::max<std::size_t>(most_split_items_, walked)));
  rows_.reserve(capacity.rows);
  span_starts_.reserve(capacity.rows + 1);
  first_items_.reserve(capacity.rows + 1);
  // Spans may share pages, so their tables together can be longer than the pool.
  const std::size_t pages = capacity.spans * std::min(capacity.pages, pages_for(context));
  bytes_ = capacity.rows * (sizeof(RowFacts) + 3 * sizeof(int)) + 2 * sizeof(int) +
           items_.capacity() * sizeof(AttentionItem) + pages * sizeof(PageId);
  window_bytes_ = capacity.window > 0 ? pages * sizeof(PageId) : 0;
  for (Memory& buffer : pinned_) buffer = device.allocate_pinned(bytes_ + window_bytes_);
  on_device_ = device.allocate(bytes_ + window_bytes_);
}

// A row that decodes has too few queries to occupy the chip, unless each of its tiles gets a block.
bool StepTables::split_items(const Batch& batch) {
  if (batch.spans.size() != batch.rows() || group_ > kBlockQueries) return false;
  for (const Batch::Span& span : batch.spans) {
    const int row = static_cast<int>(span.first_row), position = batch.positions[row];
    const int first_tile = window_ > 0 ? std::max(0, position + 1 - window_) / kKeyTile : 0;
    for (int tile = first_tile; tile <= position / kKeyTile; ++tile) {
      if (std::ssize(items_) == most_split_items_) return false;
      items_.push_back({row, position, static_cast<int>(span.first_page), 0, group_, tile, 1});
    }
    first_items_[row + 1] = static_cast<int>(items_.size());
  }
  return true;
}

void StepTables::walk_items(const Batch& batch) {
  items_.clear();
  for (const Batch::Span& span : batch.spans) {
    const int row = static_cast<int>(span.first_row), queries = static_cast<int>(span.rows) * group_;
    for (int first = 0; first < queries; first += kBlockQueries) {
      items_.push_back({row, batch.positions[row], static_cast<int>(span.first_page), first,
                        std::min(kBlockQueries, queries - first), -1, static_cast<int>(span.rows)});
    }
  }
  // Those that see the most start first.
  std::ranges::sort(items_, std::greater{},
                    [&](const AttentionItem& item) { return item.first_position + item.first_query / group_; });
}

StepView StepTables::send(const Batch& batch, const DeviceAdapters& adapters) {
  rows_.clear();
  span_starts_.clear();
  bool adapted = false;
  for (const Batch::Span& span : batch.spans) {
    const LowRank* updates = adapters.updates_of(span.adapter);
    span_starts_.push_back(static_cast<int>(span.first_row));
    adapted = adapted || updates != nullptr;
    for (std::size_t row = span.first_row; row < span.first_row + span.rows; ++row) {
      const int position = batch.positions[row];
      const std::size_t page = span.first_page + position / kPageTokens;
      rows_.push_back({batch.tokens[row], position, batch.pages[page], batch.pages_in(true)[page],
                       static_cast<int>(span.first_row), span.state, batch.saves[row], updates});
    }
  }
  span_starts_.push_back(static_cast<int>(batch.rows()));
  items_.clear();
  first_items_.assign(batch.rows() + 1, 0);
  const bool splits = split_items(batch);
  if (!splits) walk_items(batch);
  items_.resize(round_up_items(items_.size()));

  device_.wait_for_mark(next_buffer_);
  auto* pinned = static_cast<std::byte*>(pinned_[next_buffer_].get());
  std::size_t used = 0;
  const auto append = [&]<class Entry>(const std::vector<Entry>& table, std::size_t room) {
    ensure(used + room * sizeof(Entry) <= bytes_ + window_bytes_, "a step's tables fit their buffer");
    std::ranges::copy(table, reinterpret_cast<Entry*>(pinned + used));
    const std::size_t offset = std::exchange(used, used + room * sizeof(Entry));
    return reinterpret_cast<const Entry*>(static_cast<std::byte*>(on_device_.get()) + offset);
  };
  StepView view{{static_cast<int>(batch.rows()), static_cast<int>(batch.spans.size()), static_cast<int>(items_.size()),
                 splits, adapted},
                append(rows_, rows_.size()),
                append(batch.output_rows, rows_.size()),
                append(span_starts_, span_starts_.size()),
                append(first_items_, first_items_.size()),
                append(items_, items_.size()),
                append(batch.pages, batch.pages.size())};
  device_.copy(on_device_.get(), pinned, used);
  if (window_bytes_ > 0) {
    used = bytes_;
    view.window_pages = append(batch.pages_in(true), batch.pages.size());
    device_.copy(static_cast<std::byte*>(on_device_.get()) + bytes_, pinned + bytes_, used - bytes_);
  }
  device_.set_mark(next_buffer_);
  next_buffer_ ^= 1;
  return view;
}

}  // namespace assay::cuda
