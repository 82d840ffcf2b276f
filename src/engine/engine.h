// Runs requests on a back end, many at once. One thread of its own holds all mutable state; every method here may be
// called from any thread, and returns at once.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"
#include "program/backend.h"
#include "text/tokenizer.h"

namespace assay {

struct EngineOptions {
  Capacity capacity;  // The back end's own.
  std::size_t vocabulary = 0;
  std::size_t context = 0;  // Prompt and answer together. No more than the pool holds.
  std::size_t lanes = 16;
  std::vector<Token> end_tokens;
};

class Engine {
 public:
  Engine(std::unique_ptr<Backend> backend, Tokenizer tokenizer, EngineOptions options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Ends every open request as cancelled.
  ~Engine();

  // Throws `FieldError` for a request that cannot run, and then never calls `sink`. A fault of the prompt has the
  // field "prompt", and a prompt that leaves no room the code "context_length_exceeded".
  RequestId submit(Request request, EventSink sink);

  // Frees the request within a step. Does nothing when it has ended.
  void cancel(RequestId id);

  // Why the engine has stopped, if it has. Every request then ends with this error.
  std::optional<std::string> failure() const;

  const EngineOptions& options() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace assay
