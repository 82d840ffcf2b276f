// The jobs in flight. It carries each one's events from the engine's thread to its client. A job's choices stand or
// fall together: all are cancelled when one fails or is refused, or the client leaves. Only the I/O thread may use it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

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

  // Answers the origin's exchange, unless the engine refuses the request: the caller then answers with the result.
  [[nodiscard]] std::optional<ApiError> start(Job job, std::shared_ptr<Engine> engine, Origin origin);

  // On the operator's behalf, cancels the job that has this choice open. False when none has.
  bool withdraw(RequestId id);

 private:
  struct Running {
    Origin origin;
    std::shared_ptr<Engine> engine;
    std::unique_ptr<AnswerWriter> writer;
    bool streamed;
    RequestSummary summary;
    std::map<std::uint32_t, RequestId> open;  // The choices that have yet to end.
    bool withdrawn = false;
    // The client hears of it once the other choices have ended, so that by then the metrics count them all.
    std::optional<ApiError> failure;

    void cancel() const;
    void count(std::uint32_t choice, const Event& event);
    void answer(std::uint32_t choice, const Event& event);
    void answer_failure();
  };

  void deliver(std::uint64_t key, std::uint32_t choice, const Event& event);

  std::function<void(HttpServer::Task)> post_;
  std::function<void(const RequestSummary&)> on_finished_;
  // A sink holds only a key: were it to share the engine, the engine could end up destroyed by its own thread.
  std::unordered_map<std::uint64_t, Running> running_;
  std::uint64_t next_key_ = 0;
};

}  // namespace assay
