// What a response says of how it came about, so that anyone with the model can make it again. docs/receipts.md has the
// stored form. Users keep receipts, so the digests of a version, as defined here, never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/hash.h"
#include "certify/fingerprint.h"
#include "engine/request.h"

namespace assay {

inline constexpr int kReceiptVersion = 1;

// What computed an answer, and how to load the model in the same way.
struct Provenance {
  Fingerprint fingerprint;
  std::optional<DataType> quant;
  DataType kv_type = DataType::f16;
};

struct Receipt {
  // `tokens`, `logprobs` and `chain` are equally long, and not empty.
  struct Answer {
    std::uint32_t choice = 0;
    std::vector<Token> tokens;
    std::vector<float> logprobs;
    std::vector<std::uint64_t> chain;
    std::vector<std::size_t> forced;  // Indexes into `tokens`, ascending.
    Finish finish = Finish::stop;
  };

  std::string fingerprint;  // As clients see it. In a receipt that was read, it may disagree with `provenance`.
  Provenance provenance;
  Request request;              // What the choices share. Its seed and `max_tokens` are set.
  std::vector<Answer> answers;  // At least one, by ascending choice.
  std::string checksum;
};

// Links each token, and the logits behind it, to those before it and to all in the request that decides the answer.
class LogitChain {
 public:
  LogitChain(const Request& request, std::uint32_t choice);

  std::uint64_t link(Digest logits, Token token) { return chain_.add(logits).add(token).digest().high; }

 private:
  HashChain chain_;
};

// Of every other field. It shows an edit without the model, and so under any back end.
std::string checksum_of(const Receipt& receipt);

// `transcripts` are those of one request's choices, in any order.
Receipt make_receipt(const Provenance& provenance, std::span<const std::shared_ptr<const Transcript>> transcripts);

}  // namespace assay
