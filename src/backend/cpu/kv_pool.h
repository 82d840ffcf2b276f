#pragma once

#include <cstddef>

#include "backend/cpu/kernels.h"
#include "base/page_buffer.h"
#include "program/backend.h"

namespace assay::cpu {

// The memory of the KV cache. A page holds all layers together, so only the pages that have been used are resident.
class KvPool {
 public:
  KvPool(const Program& program, const Capacity& capacity)
      : type_(capacity.kv_type),
        page_stride_(staggered(program.kv_bytes_per_token(type_) * kPageTokens)),
        memory_(page_stride_ * capacity.pages) {}

  std::size_t head_bytes(const Attention& op) const { return 2 * kPageTokens * bytes_for(type_, op.head_width); }

  // `offset` is the sum of `head_bytes` over the heads before this one.
  CachedHead head(std::size_t offset, const PageId* pages) const {
    return {memory_.data() + offset, page_stride_, pages, type_};
  }

 private:
  // At a stride that is a large power of two, one head's pages would all compete for the same cache sets.
  static std::size_t staggered(std::size_t bytes) {
    return bytes % 32768 == 0 && bytes > 262144 ? bytes + 4352 : bytes;
  }

  DataType type_;
  std::size_t page_stride_;
  PageBuffer memory_;
};

}  // namespace assay::cpu
