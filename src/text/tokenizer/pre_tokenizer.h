// Splits text into the words within which tokens are merged. Each step works on the pieces that the one before made.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/pattern.h"

namespace assay {

// GPT-2's words, which byte-level tokenizers use unless they bring a pattern of their own.
inline constexpr std::string_view kGpt2Words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct PreTokenizer {
  struct Split {
    // What becomes of a match.
    enum class Behavior { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };
    Pattern pattern;
    Behavior behavior = Behavior::kIsolated;
    bool invert = false;  // The text between matches takes their role.
  };
  struct MarkSpaces {
    std::string mark;
  };
  // Puts `text` before a piece that does not start with it.
  struct Prefix {
    std::string text;
    bool only_first = false;  // Only at the start of the whole input.
  };

  std::vector<std::variant<Split, MarkSpaces, Prefix>> steps;

  // Gives `sink` each word, in order; none is empty. `is_first` says that `text` starts the whole input.
  using Sink = std::function<void(std::string_view)>;
  void split(std::string_view text, bool is_first, const Sink& sink) const;
};

}  // namespace assay
