// Answers in the shapes of OpenAI's two generating routes. Each event is turned into text as it comes, so that the
// end of a long answer is no more work than its middle. Only a receipt is written at the end, from the transcripts
// that the events carry.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "certify/receipt.h"
#include "server/job.h"
#include "text/tokenizer.h"

namespace assay {

struct WriterOptions {
  std::string model;
  Provenance provenance;
  Tokenizer tokenizer;
  std::size_t prompt_tokens = 0;
  std::size_t choices = 1;
  bool logprobs = false;
  bool streamed = false;
  bool stream_usage = false;  // A stream ends with a chunk that holds `usage`.
};

std::unique_ptr<AnswerWriter> chat_writer(WriterOptions options);
std::unique_ptr<AnswerWriter> completion_writer(WriterOptions options);

}  // namespace assay
