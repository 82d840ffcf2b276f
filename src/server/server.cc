#include "server/server.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <nlohmann/json.hpp>
#include <variant>

#include "base/error.h"
#include "base/overloaded.h"
#include "server/http_server.h"
#include "server/json_body.h"
#include "server/model_routes.h"
#include "server/openai_request.h"
#include "server/running_jobs.h"

namespace assay {
namespace {

// The kinds of route. The first two are a GET, answered on the I/O thread; the others a POST, read on a worker.
enum class Probe { health, ready };
using Describe = std::string (*)(const ServedModel&, std::time_t created);
using Compute = std::string (*)(const Field& body, const ServedModel&);
using Generate = Job (*)(const Field& body, const ServedModel&);

struct Route {
  std::string_view path;  // One that ends in a slash takes every path below it.
  std::variant<Probe, Describe, Compute, Generate> action;

  bool matches(std::string_view asked) const { return path.ends_with('/') ? asked.starts_with(path) : asked == path; }
  bool takes_body() const {
    return std::holds_alternative<Compute>(action) || std::holds_alternative<Generate>(action);
  }
  bool allows(std::string_view method) const {
    return takes_body() ? method == "POST" : method == "GET" || method == "HEAD";
  }
};

constexpr auto kRoutes = std::to_array<Route>({
    {"/health", Probe::health},
    {"/ready", Probe::ready},
    {"/v1/models", describe_models},
    {"/v1/models/", describe_model},
    {"/v1/chat/completions", read_chat_completion},
    {"/v1/completions", read_completion},
    {"/tokenize", tokenize},
    {"/detokenize", detokenize},
});

HttpResponse unknown_route(std::string_view path) {
  const std::string message =
      fmt::format("There is no route {}; OpenAI clients need a base URL that ends in /v1, as in /v1/chat/completions.",
                  path.substr(0, 200));
  return ApiError{404, message}.response();
}

HttpResponse wrong_method(const Route& route) {
  const char* method = route.takes_body() ? "POST" : "GET";
  HttpResponse response = ApiError{405, fmt::format("{} takes only {}.", route.path, method)}.response();
  response.headers.emplace_back("Allow", route.takes_body() ? "POST" : "GET, HEAD");
  return response;
}

HttpResponse unavailable(std::string message, std::string code) {
  return ApiError{.status = 503, .message = std::move(message), .code = std::move(code)}.response();
}

using Outcome = std::variant<HttpResponse, Job>;

Outcome read_body(const Route& route, std::string_view text, const ServedModel& model) {
  try {
    const Json body = parse_json_body(text);
    if (const auto* generate = std::get_if<Generate>(&route.action)) return (*generate)(Field(body), model);
    return HttpResponse{.body = std::get<Compute>(route.action)(Field(body), model)};
  } catch (const std::exception&) {
    return ApiError::from_current_exception().response();
  }
}

}  // namespace

struct Server::Parts {
  struct Serving {
    std::shared_ptr<const ServedModel> model;  // Null until the server is ready.
    std::time_t since = 0;
  };

  explicit Parts(ServerOptions options)
      : step_limit(options.step_limit),
        http({.host = std::move(options.host),
              .port = options.port,
              .handle = std::bind_front(&Parts::handle, this),
              .refuse = [](int status, const std::string& message) { return ApiError{status, message}.response(); }}),
        jobs(http.poster(), std::move(options.on_finished)) {
    http.start();
  }

  ~Parts() { http.stop(); }

  Serving current() {
    const std::scoped_lock lock(mutex);
    return serving;
  }

  // Why `route` cannot be served now, if it cannot. A server that loads or drains is still healthy.
  std::optional<HttpResponse> obstacle(const Route& route, const ServedModel* model) const {
    const auto* probe = std::get_if<Probe>(&route.action);
    if (const auto failure = probe && model ? model->engine->failure() : std::nullopt) {
      return unavailable(fmt::format("The engine has stopped ({}); restart the server.", *failure), "engine_failed");
    }
    if (probe && model && model->engine->step_age() > step_limit) {
      return unavailable(fmt::format("The engine has been on one step for more than {} s; restart the server if it "
                                     "does not recover.",
                                     step_limit.count()),
                         "engine_stalled");
    }
    if (probe && *probe == Probe::health) return std::nullopt;
    if (draining) return unavailable("The server is shutting down; try again when it is back.", "shutting_down");
    if (!model) return unavailable("The model is still loading; try again when /ready answers 200.", "model_loading");
    return std::nullopt;
  }

  void handle(HttpRequest request, const std::shared_ptr<HttpExchange>& exchange) {
    const auto route = std::ranges::find_if(kRoutes, [&](const Route& each) { return each.matches(request.path); });
    if (route == kRoutes.end()) return exchange->respond(unknown_route(request.path));
    if (!route->allows(request.method)) return exchange->respond(wrong_method(*route));
    const auto [model, since] = current();
    if (auto refusal = obstacle(*route, model.get())) return exchange->respond(std::move(*refusal));

    if (route->takes_body()) return read_on_worker(*route, std::move(request.body), model, exchange);
    const auto* describe = std::get_if<Describe>(&route->action);
    exchange->respond({.body = describe ? (*describe)(*model, since) : R"({"status":"ok"})"});
  }

  void read_on_worker(const Route& route, std::string body, const std::shared_ptr<const ServedModel>& model,
                      const std::shared_ptr<HttpExchange>& exchange) {
    const RunningJobs::Origin origin{std::string(route.path), std::chrono::steady_clock::now(), exchange};
    http.run_on_worker([this, &route, body = std::move(body), model, origin] {
      if (origin.exchange->closed()) return;
      const auto outcome = std::make_shared<Outcome>(read_body(route, body, *model));
      http.poster()([this, outcome, model, origin] {
        std::visit(Overloaded{
                       [&](HttpResponse& response) { origin.exchange->respond(std::move(response)); },
                       [&](Job& job) { jobs.start(std::move(job), model->engine, origin); },
                   },
                   *outcome);
      });
    });
  }

  const Seconds step_limit;
  std::mutex mutex;
  Serving serving;  // Guarded by `mutex`.
  std::atomic<bool> draining = false;
  HttpServer http;
  RunningJobs jobs;
};

Server::Server(ServerOptions options) : parts_(std::make_unique<Parts>(std::move(options))) {}

Server::~Server() = default;

std::uint16_t Server::port() const { return parts_->http.port(); }

void Server::serve(ServedModel model) {
  Parts::Serving next{std::make_shared<const ServedModel>(std::move(model)), std::time(nullptr)};
  const std::scoped_lock lock(parts_->mutex);
  std::swap(parts_->serving, next);
}

void Server::drain() {
  parts_->draining = true;
  parts_->http.drain();
}

}  // namespace assay
