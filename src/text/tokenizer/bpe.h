// Byte-pair encoding: a word starts as single bytes or characters, and neighbours are merged by rank, the lowest first
// and then the leftmost. A word of n bytes takes O(n log n) time. No merge makes a special token.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/vocabulary.h"

namespace assay {

struct Merge {
  Token left;
  Token right;
  Token result;  // Spelled as `left` and `right` together.
  std::uint32_t rank;
};

// The merge of two spellings, if the vocabulary has both and their sum. `joined` is cut at `left_size`.
std::optional<Merge> find_merge(const Vocabulary& vocabulary, std::string_view joined, std::size_t left_size,
                                std::uint32_t rank);

class Bpe {
 public:
  struct Options {
    bool byte_level = false;     // Words start as bytes, not as characters.
    bool byte_fallback = false;  // A character that is no token becomes tokens such as "<0x0A>".
    bool whole_words = false;    // A word that is a token is that token, whatever the merges would make of it.
    // Stands for what cannot be spelled. Without it, that is left out.
    std::optional<Token> unknown;
    bool fuse_unknown = false;  // One `unknown` for a whole run.
  };

  Bpe() = default;
  // The vocabulary knows its special tokens by now. Of two merges of one pair, the earlier counts.
  Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, Options options);

  // Appends the tokens of words to a list. It holds the working memory, so each thread needs its own.
  class Encoder {
   public:
    Encoder(const Bpe& bpe, const Vocabulary& vocabulary, std::vector<Token>& output)
        : bpe_(bpe), vocabulary_(vocabulary), output_(output) {}
    void append(std::string_view word);

   private:
    struct Symbol {
      Token token;  // Negative once it is part of its left neighbour.
      std::int32_t previous;
      std::int32_t next;
    };
    struct Candidate {
      std::uint32_t rank;
      std::int32_t position;
      const Merge* merge;
      bool operator<(const Candidate& other) const {
        return rank != other.rank ? rank > other.rank : position > other.position;
      }
    };

    std::optional<Token> find_plain(std::string_view spelling) const;
    bool push_character(std::string_view character);
    bool push_bytes(std::string_view bytes);
    void push(Token token);
    void propose(std::int32_t position);
    void merge_and_flush();

    const Bpe& bpe_;
    const Vocabulary& vocabulary_;
    std::vector<Token>& output_;
    std::vector<Symbol> symbols_;        // A linked list, which starts at 0.
    std::vector<Candidate> candidates_;  // A heap, with the next merge on top. Some are out of date.
  };

 private:
  const Merge* find(Token left, Token right) const;

  Options options_;
  std::array<std::optional<Token>, 256> byte_tokens_;
  std::vector<Merge> merges_;               // By left, then right token.
  std::vector<std::uint32_t> first_merge_;  // By left token, and one more for the end.
  // The pairs of spelled bytes that meet in some merge. Anywhere else a word can be cut, which keeps the heap small for
  // the tokenizers whose word is the whole text.
  std::bitset<256 * 256> seams_;
};

}  // namespace assay
