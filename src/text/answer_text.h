// Turns an answer's bytes into text that is safe to send as it is made: whole characters only, and nothing that
// could still become a stop string. The joined result is the same however the bytes were cut into pieces.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/byte_trie.h"
#include "text/tokenizer/utf8.h"

namespace assay {

class AnswerText {
 public:
  // No stop string is empty. The first one to be complete counts; of several that end together, the longest.
  explicit AnswerText(const std::vector<std::string>& stop);

  // Takes the next bytes and gives the text that is now certain. Invalid UTF-8 becomes U+FFFD.
  std::string push(std::string_view bytes);

  // Whether a stop string has appeared. It, and all that follows it, is left out.
  bool stopped() const { return stopped_; }

  // Gives what was held back, when the answer ends for another reason.
  std::string finish();

 private:
  // A state of the Aho-Corasick automaton over the stop strings: the time for a byte does not grow with their number.
  struct State {
    ByteTrie::Node fallback = ByteTrie::kRoot;  // The longest proper suffix that is a state too.
    std::uint32_t length = 0;
    std::uint32_t stop_length = 0;  // Of the longest stop string that ends here.
  };

  ByteTrie::Node advance(ByteTrie::Node node, char byte) const;
  std::string scan(std::string_view characters);

  Utf8Repair repair_;
  ByteTrie trie_;
  std::vector<State> states_;  // By node.
  ByteTrie::Node node_ = ByteTrie::kRoot;
  std::string held_;  // The text that `node_` stands for.
  bool stopped_ = false;
};

}  // namespace assay
