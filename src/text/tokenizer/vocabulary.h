// Every token's spelling and bytes, and the way back from a spelling, in a few flat arrays.
// An id that was never set has an empty spelling and no bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace assay {

class Vocabulary {
 public:
  static constexpr std::int64_t kMostTokens = 1 << 21;
  static constexpr std::size_t kLongestToken = 2048;  // In bytes.

  // Throws a `Refusal` past the limits, or if the id has another spelling. Of ids that are spelled alike, `find` gives
  // the one added last.
  void add(std::int64_t id, std::string_view spelling);

  // For a token that was added. Until then, its bytes are its spelling.
  void set_bytes(Token token, std::string_view bytes);
  void set_special(Token token) { entries_.at(token).special = true; }

  std::size_t size() const { return entries_.size(); }
  bool contains(std::int64_t id) const { return id >= 0 && id < std::ssize(entries_); }
  std::string_view spelling(Token token) const { return contains(token) ? view(entries_[token].spelling) : ""; }
  std::string_view bytes(Token token) const { return contains(token) ? view(entries_[token].bytes) : ""; }
  bool is_special(Token token) const { return contains(token) && entries_[token].special; }
  std::optional<Token> find(std::string_view spelling) const;

 private:
  static constexpr Token kFreeSlot = -1;
  struct Extent {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
  };
  struct Entry {
    Extent spelling;
    Extent bytes;
    bool special = false;
  };

  std::string_view view(Extent extent) const { return {characters_.data() + extent.begin, extent.size}; }
  Extent store(std::string_view text);
  std::size_t slot_of(std::string_view spelling) const;
  void grow_slots();

  std::string characters_;
  std::vector<Entry> entries_;
  // A hash table with linear probing: a power of two in size, and at most half full.
  std::vector<Token> slots_ = std::vector<Token>(1024, kFreeSlot);
};

}  // namespace assay
