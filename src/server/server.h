// The HTTP server. It binds its port first and answers /health, /metrics and /v1/status at once; the routes that
// need a model answer 503 until it has one.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "engine/request.h"
#include "server/served_model.h"

namespace assay {

class Telemetry;  // Of telemetry/telemetry.h.
struct Status;    // Of telemetry/status.h.

// One finished generation, with all of its choices, for the log. It holds no text of the request.
struct RequestSummary {
  std::string route;
  std::size_t prompt_tokens = 0;
  std::size_t generated_tokens = 0;
  Finish finish = Finish::stop;  // That of the first choice to fail, or else of choice 0.
  double seconds = 0;
  std::size_t cached_tokens = 0;  // Of choice 0.
  std::size_t times_paused = 0;
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;                               // 0 takes any free one.
  std::function<void(const RequestSummary&)> on_finished;  // Called on the I/O thread, so it must be quick.
  Seconds step_limit{120};                                 // The probes fail while a step has run for longer.
  // Its owner gives it the events of start-up and of the engine. Without one, the server makes its own.
  std::shared_ptr<Telemetry> telemetry;
};

// Runs on threads of its own, from construction on. Its methods may be called from any other thread.
class Server {
 public:
  // Throws `InputError` when the address cannot be bound.
  explicit Server(ServerOptions options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Cancels what is still running, and closes every connection.
  ~Server();

  std::uint16_t port() const;

  // Such as "http://127.0.0.1:8080".
  std::string address() const;

  // What /v1/status shows.
  Status status() const;

  // Ends the request that has this choice, and tells its client that the operator did so. Does nothing when it has
  // ended.
  void cancel(RequestId id);

  // Makes the server ready.
  void serve(ServedModel model);

  // From now on /ready and new work get 503. Returns when the last running request has been answered in full.
  void drain();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace assay
