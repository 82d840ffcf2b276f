// What a user kept of an answer: its receipt alone, the whole response, or a stream's events.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "certify/receipt.h"
#include "certify/verification.h"
#include "text/tokenizer.h"

namespace assay {

inline constexpr std::size_t kMaxSavedBytes = 256'000'000;

class SavedAnswer {
 public:
  // Throws `InputError` unless `text` holds one well-formed receipt.
  explicit SavedAnswer(std::string_view text);

  const Receipt& receipt() const { return receipt_; }

  // False for a receipt alone, and for the last chunk of a chat stream without those before it.
  bool shows_text() const;

  // Where the response says something else than the tokens of the receipt, as `verification` replayed them.
  std::vector<Discrepancy> compare(const Verification& verification, const Tokenizer& tokenizer) const;

  struct Shown;

 private:
  Receipt receipt_;
  std::shared_ptr<const Shown> shown_;
};

}  // namespace assay
