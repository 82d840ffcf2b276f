// Turns an answer's bytes into text that is safe to send as it is made: whole characters only, and nothing that
// could still become a stop string. The joined result is the same however the bytes were cut into pieces.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay {

class AnswerText {
 public:
  // No stop string is empty.
  explicit AnswerText(std::vector<std::string> stop);

  // Takes the next bytes and gives the text that is now certain. Invalid UTF-8 becomes U+FFFD.
  std::string push(std::string_view bytes);

  // Whether a stop string has appeared. It, and all that follows it, is left out.
  bool stopped() const { return stopped_; }

  // Gives what was held back, when the answer ends for another reason.
  std::string finish();

 private:
  std::vector<std::string> stop_;
  bool stopped_ = false;
};

}  // namespace assay
