// One HTTP request and its answer, with no socket in sight: a route writes here, and the connection sends what was
// written as fast as its client reads. Writing never waits. Only the server's I/O thread may use an exchange, except
// where a method says otherwise.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace assay {

struct HttpRequest {
  std::string method;
  std::string path;  // Without the query.
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
};

class HttpExchange {
 public:
  // `on_written` tells the connection that there is more to send.
  explicit HttpExchange(std::function<void()> on_written) : on_written_(std::move(on_written)) {}

  // Answers in one piece.
  void respond(HttpResponse response);

  // Answers in many: `head` at once, then each `write`, until `end`.
  void begin(HttpResponse head);
  void write(std::string_view bytes);
  void end();

  // Calls `action` if the client leaves before the answer has ended.
  void on_abandoned(std::function<void()> action) { on_abandoned_ = std::move(action); }

  // Whether the connection is done with this exchange, so that what is written goes nowhere. For any thread.
  bool closed() const { return closed_; }

  // The connection's side. The body of `head` is empty: all of it comes from `take_unsent`.
  const std::optional<HttpResponse>& head() const { return head_; }
  bool ended() const { return ended_; }
  std::string take_unsent() { return std::exchange(unsent_, {}); }
  void close();

 private:
  std::function<void()> on_written_;
  std::function<void()> on_abandoned_;
  std::optional<HttpResponse> head_;
  std::string unsent_;
  bool ended_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace assay
