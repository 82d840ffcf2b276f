// For tests: a real server on a free loopback port, with the test model.
#pragma once

#include <gtest/gtest.h>

#include <mutex>

#include "base/test_wait.h"
#include "server/server.h"
#include "server/test_client.h"
#include "server/test_model.h"

namespace assay {

constexpr std::string_view kChat = "/v1/chat/completions";
constexpr std::string_view kCompletions = "/v1/completions";
constexpr std::string_view kLoad = "/v1/models/load";
constexpr std::string_view kCancel = "/v1/requests/cancel";

// Without an order of keys, so that equal objects compare equal.
using Parsed = nlohmann::json;

// The JSON events of a whole stream, which must end as OpenAI's do.
inline std::vector<Parsed> stream_events(std::string_view body) {
  std::vector<Parsed> events;
  while (body != "data: [DONE]\n\n") {
    const std::size_t end = body.find("\n\n");
    ensure(body.starts_with("data: ") && end != std::string_view::npos, "a stream holds data events up to [DONE]");
    events.push_back(Parsed::parse(body.substr(6, end - 6)));
    body.remove_prefix(end + 2);
  }
  return events;
}

inline std::string streamed_text(std::string_view body) {
  std::string text;
  for (const Parsed& event : stream_events(body)) text += event.at("choices").at(0).at("text").get<std::string>();
  return text;
}

class ServerFixture : public testing::Test {
 protected:
  ServerFixture() {
    server.emplace(ServerOptions{.port = 0, .on_finished = [this](const RequestSummary& summary) {
                                   const std::scoped_lock lock(mutex_);
                                   summaries_.push_back(summary);
                                 }});
  }
  ~ServerFixture() override {
    controls->held = false;
    server.reset();
  }

  void serve(std::size_t lanes = 8) { serve_with({.lanes = lanes}); }
  void serve_with(const EngineOptions& policy) { server->serve(test_model(controls, policy)); }

  TestClient connect() { return TestClient(server->port()); }
  TestReply get(std::string_view path) { return connect().send(get_text(path)).read_reply(); }
  TestReply post(std::string_view path, std::string_view body) {
    return connect().send(post_text(path, body)).read_reply();
  }

  // The body of a request that must succeed.
  Parsed ask(std::string_view path, std::string_view body) {
    const TestReply reply = post(path, body);
    EXPECT_EQ(reply.status, 200) << reply.body;
    return Parsed::parse(reply.body);
  }

  // Waits for it. Generations count from 0, in the order of their ends.
  RequestSummary summary(std::size_t index) {
    wait_until([&] {
      const std::scoped_lock lock(mutex_);
      return index < summaries_.size();
    });
    const std::scoped_lock lock(mutex_);
    return summaries_[index];
  }

  std::shared_ptr<TestControls> controls = std::make_shared<TestControls>();
  std::optional<Server> server;

 private:
  std::mutex mutex_;
  std::vector<RequestSummary> summaries_;
};

}  // namespace assay
