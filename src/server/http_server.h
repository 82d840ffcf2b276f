// HTTP/1.1 on one I/O thread, with a few workers for what would hold that thread up. No client can delay another by
// sending or reading slowly.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "server/http_exchange.h"

namespace assay {

struct HttpLimits {
  std::size_t header_bytes = 64'000;
  std::size_t body_bytes = 32'000'000;
  std::size_t unsent_bytes = 4'000'000;                               // Of a stream, beyond what the socket holds.
  std::chrono::milliseconds request_time = std::chrono::seconds(60);  // From a request's first byte to its last.
  std::chrono::milliseconds idle_time = std::chrono::seconds(120);    // Longer than proxies keep their connections.
  std::chrono::milliseconds stall_time = std::chrono::seconds(60);    // For a client that has stopped reading.
};

struct HttpOptions {
  std::string host;  // An address or a name. Every address of a name is bound.
  std::uint16_t port = 0;
  HttpLimits limits;

  // Both run on the I/O thread. `handle` answers then or later; `refuse` words the answer to a request that cannot
  // be read.
  std::function<void(HttpRequest, const std::shared_ptr<HttpExchange>&)> handle;
  std::function<HttpResponse(int status, const std::string& message)> refuse;
};

class HttpServer {
 public:
  using Task = std::function<void()>;

  // Binds the port. Throws `InputError` when it cannot.
  explicit HttpServer(HttpOptions options);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  // Stops, and closes every connection.
  ~HttpServer();

  std::uint16_t port() const;

  void start();

  // When this returns, no handler or task is running, and none will.
  void stop();

  // A function that hands a task to the I/O thread, in order, from any thread. It may outlive the server, and then
  // drops the task.
  std::function<void(Task)> poster() const;

  void run_on_worker(Task task);

  // Returns when every request that has reached the handler so far has been answered in full, or abandoned. From now
  // on a connection closes after its answer. Not for the server's own threads.
  void drain();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace assay
