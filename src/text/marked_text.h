#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace assay {

// Text that remembers which of its bytes came from a request. The tokenizer matches special tokens only outside
// those, so a special token typed in a message stays text.
struct MarkedText {
  struct Span {
    std::size_t begin;
    std::size_t end;
    bool operator==(const Span&) const = default;
  };

  std::string text;
  std::vector<Span> from_request;  // Ascending, not empty and not touching.
};

}  // namespace assay
