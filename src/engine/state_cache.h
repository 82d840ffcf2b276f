// The books of the KV pool. It knows page ids, never memory.
#pragma once

#include <cstddef>
#include <functional>
#include <queue>
#include <vector>

#include "program/batch.h"

namespace assay {

using PageTable = std::vector<PageId>;

class StateCache {
 public:
  explicit StateCache(std::size_t pages) : pages_(pages) {}

  std::size_t pages_in_use() const { return pages_ever_used_ - returned_.size(); }

  // Grows `table` to cover `tokens` positions. When too few pages are free it takes none, and gives false.
  [[nodiscard]] bool reserve(PageTable& table, std::size_t tokens) {
    const std::size_t wanted = pages_for(tokens);
    if (wanted > table.size() + (pages_ - pages_in_use())) return false;
    while (table.size() < wanted) table.push_back(take());
    return true;
  }

  void release(PageTable& table) {
    for (const PageId page : table) returned_.push(page);
    table.clear();
  }

 private:
  // The lowest free id, so that the pool's memory is touched no further than its fullest moment needs.
  PageId take() {
    if (returned_.empty()) return static_cast<PageId>(pages_ever_used_++);
    const PageId page = returned_.top();
    returned_.pop();
    return page;
  }

  std::size_t pages_;
  std::size_t pages_ever_used_ = 0;
  std::priority_queue<PageId, std::vector<PageId>, std::greater<>> returned_;
};

}  // namespace assay
