// Finds the tokens that are matched as whole strings, before any merging: the leftmost first, and there the longest.
// A special token is never matched over a byte from a request.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/byte_trie.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/traced_text.h"

namespace assay {

class AddedTokens {
 public:
  struct Rule {
    Token token;
    bool special = false;
    bool strips_left = false;  // Takes the white space before it.
    bool strips_right = false;
    bool single_word = false;  // Is not matched next to a letter, digit or underscore.
  };

  // `text` is valid UTF-8.
  void add(std::string_view text, Rule rule);

  // Reports the tokens and the text between them, in order. `on_text` also learns whether its text starts `input`.
  void split(TracedView input, const std::function<void(Token)>& on_token,
             const std::function<void(TracedView, bool)>& on_text) const;

 private:
  struct Match {
    Rule rule;
    std::size_t end;
  };
  std::optional<Match> longest_at(TracedView input, std::size_t begin) const;

  ByteTrie trie_;
  std::vector<std::optional<Rule>> rules_;  // By node.
  Pattern space_ = Pattern::from_pcre2(R"(\p{White_Space})");
  Pattern word_ = Pattern::from_pcre2(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])");
};

}  // namespace assay
