// What an API dialect makes of a request's body: the engine's request, and a writer for the answer. The server runs
// every job alike, so a dialect knows nothing of threads, sockets or cancelling.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "engine/request.h"
#include "server/api_error.h"

namespace assay {

class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;

  // Takes each event of each choice while all go well, and gives the next bytes of the body. A stream's are
  // server-sent events; any other body comes whole, with the last event of all.
  virtual std::string write(std::uint32_t choice, const Event& event) = 0;

  // What ends a stream that fails after its status has been sent.
  virtual std::string write_failure(const ApiError& error) = 0;
};

struct Job {
  Request request;
  std::uint32_t choices = 1;  // How many answers to `request` are wanted.
  bool streamed = false;
  std::string prompt_field;  // The field to blame when the engine refuses the prompt.
  std::unique_ptr<AnswerWriter> writer;
};

}  // namespace assay
