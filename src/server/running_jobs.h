// The jobs in flight. It carries each one's events from the engine's thread to its client. A job's choices stand or
// fall together: all are cancelled when one fails or is refused, or the client leaves. Only the I/O thread may use it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/engine.h"
#include "server/http_server.h"
#include "server/job.h"
#include "server/server.h"

namespace assay {

class RunningJobs {
 public:
  // Where a job came from.
  struct Origin {
    std::string route;
    std::chrono::steady_clock::time_point arrival;
    std::shared_ptr<HttpExchange> exchange;
  };

  RunningJobs(std::function<void(HttpServer::Task)> post, std::function<void(const RequestSummary&)> on_finished)
      : post_(std::move(post)), on_finished_(std::move(on_finished)) {}
  RunningJobs(const RunningJobs&) = delete;
  RunningJobs& operator=(const RunningJobs&) = delete;

  // Cancels what is still running. The I/O thread must have stopped.
  ~RunningJobs();

  // Answers the origin's exchange, with an error if the engine refuses the request.
  void start(Job job, std::shared_ptr<Engine> engine, Origin origin);

 private:
  struct Running {
    Origin origin;
    std::shared_ptr<Engine> engine;
    std::unique_ptr<AnswerWriter> writer;
    bool streamed;
    RequestSummary summary;
    std::vector<RequestId> ids;  // One for each choice.
    std::size_t finished = 0;
    bool failed = false;  // The client has had its error, and the other choices are on their way out.

    void cancel() const;
    void count(std::uint32_t choice, const Event& event);
    void answer(std::uint32_t choice, const Event& event);
    void fail(const ApiError& error);
  };

  void deliver(std::uint64_t key, std::uint32_t choice, const Event& event);

  std::function<void(HttpServer::Task)> post_;
  std::function<void(const RequestSummary&)> on_finished_;
  // A sink holds only a key: were it to share the engine, the engine could end up destroyed by its own thread.
  std::unordered_map<std::uint64_t, Running> running_;
  std::uint64_t next_key_ = 0;
};

}  // namespace assay
