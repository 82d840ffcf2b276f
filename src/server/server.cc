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
#include "server/operator_routes.h"
#include "server/running_jobs.h"
#include "telemetry/telemetry.h"

namespace assay {
namespace {

// The kinds of route. `Watch` and `Describe` are a GET, and the others a POST. The first two need no model.
enum class Watch { health, ready, metrics, status };
struct Cancel {};
using Describe = std::string (*)(const ServedModel&, std::time_t created);
using Compute = std::string (*)(const Field& body, const ServedModel&);
using Generate = Job (*)(const Field& body, const ServedModel&);

struct Route {
  std::string_view path;  // One that ends in a slash takes every path below it.
  std::variant<Watch, Cancel, Describe, Compute, Generate> action;

  bool matches(std::string_view asked) const { return path.ends_with('/') ? asked.starts_with(path) : asked == path; }
  bool takes_body() const {
    return !std::holds_alternative<Watch>(action) && !std::holds_alternative<Describe>(action);
  }
  bool allows(std::string_view method) const {
    return takes_body() ? method == "POST" : method == "GET" || method == "HEAD";
  }
};

constexpr auto kRoutes = std::to_array<Route>({
    {"/health", Watch::health},
    {"/ready", Watch::ready},
    {"/metrics", Watch::metrics},
    {"/v1/status", Watch::status},
    {"/v1/requests/cancel", Cancel{}},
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

ApiError unavailable(std::string message, std::string code) {
  return {.status = 503, .message = std::move(message), .code = std::move(code)};
}

// Absent for a fault of the server's own.
std::optional<RefusalReason> refusal_of(const ApiError& error) {
  if (error.status == 400) return RefusalReason::invalid;
  const auto named = std::ranges::find(kRefusalNames, error.code);
  if (named == kRefusalNames.end()) return std::nullopt;
  return static_cast<RefusalReason>(named - kRefusalNames.begin());
}

std::string url_of(const std::string& host, std::uint16_t port) {
  const bool is_bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  return fmt::format("http://{}:{}", is_bare_ipv6 ? "[" + host + "]" : host, port);
}

using Outcome = std::variant<HttpResponse, ApiError, Job>;

Outcome read_body(const Route& route, std::string_view text, const ServedModel& model) {
  try {
    const Json body = parse_json_body(text);
    if (const auto* generate = std::get_if<Generate>(&route.action)) return (*generate)(Field(body), model);
    return HttpResponse{.body = std::get<Compute>(route.action)(Field(body), model)};
  } catch (const std::exception&) {
    return ApiError::from_current_exception();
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
        telemetry(options.telemetry ? std::move(options.telemetry) : std::make_shared<Telemetry>(TelemetryOptions{})),
        http({.host = options.host,
              .port = options.port,
              .handle = std::bind_front(&Parts::handle, this),
              .refuse = [](int status, const std::string& message) { return ApiError{status, message}.response(); }}),
        address(url_of(options.host, http.port())),
        jobs(http.poster(), std::move(options.on_finished)) {
    http.start();
  }

  ~Parts() { http.stop(); }

  Serving current() {
    const std::scoped_lock lock(mutex);
    return serving;
  }

  // A server that loads or drains is still healthy.
  std::optional<ApiError> why_unhealthy(const ServedModel* model) const {
    if (!model) return std::nullopt;
    if (const auto failure = model->engine->failure()) {
      return unavailable(fmt::format("The engine has stopped ({}); restart the server.", *failure), "engine_failed");
    }
    if (model->engine->step_age() <= step_limit) return std::nullopt;
    return unavailable(fmt::format("The engine has been on one step for more than {} s; restart the server if it "
                                   "does not recover.",
                                   step_limit.count()),
                       "engine_stalled");
  }

  std::optional<ApiError> why_closed(const ServedModel* model) const {
    if (draining) return unavailable("The server is shutting down; try again when it is back.", "shutting_down");
    if (!model) return unavailable("The model is still loading; try again when /ready answers 200.", "model_loading");
    return std::nullopt;
  }

  std::optional<ApiError> why_unready(const ServedModel* model) const {
    const auto unhealthy = why_unhealthy(model);
    return unhealthy ? unhealthy : why_closed(model);
  }

  Status status() {
    Status status = telemetry->status();
    status.address = address;
    status.draining = draining;
    if (const auto model = current().model) {
      status.failure = model->engine->failure();
      status.step_seconds = model->engine->step_age().count();
    }
    return status;
  }

  void handle(HttpRequest request, const std::shared_ptr<HttpExchange>& exchange) {
    const auto route = std::ranges::find_if(kRoutes, [&](const Route& each) { return each.matches(request.path); });
    if (route == kRoutes.end()) return exchange->respond(unknown_route(request.path));
    if (!route->allows(request.method)) return exchange->respond(wrong_method(*route));
    const auto [model, since] = current();
    if (const auto* watch = std::get_if<Watch>(&route->action)) return show(*watch, model.get(), exchange);
    if (std::holds_alternative<Cancel>(route->action)) {
      return exchange->respond(cancel_request(request, [this](RequestId id) { return jobs.withdraw(id); }));
    }
    if (const auto error = why_closed(model.get())) return refuse(*route, *error, *exchange);
    if (route->takes_body()) return read_on_worker(*route, std::move(request.body), model, exchange);
    exchange->respond({.body = std::get<Describe>(route->action)(*model, since)});
  }

  void show(Watch watch, const ServedModel* model, const std::shared_ptr<HttpExchange>& exchange) {
    const HttpResponse fine{.body = R"({"status":"ok"})"};
    const auto error = watch == Watch::health ? why_unhealthy(model) : why_unready(model);
    switch (watch) {
      case Watch::health:
        return exchange->respond(error ? error->response() : fine);
      case Watch::ready:
        return exchange->respond(error ? not_ready(*error, telemetry->startup()) : fine);
      case Watch::metrics:
        return exchange->respond(
            {.body = telemetry->metrics(!error), .content_type = "text/plain; version=0.0.4; charset=utf-8"});
      case Watch::status:
        // It is long enough to hold the streams up.
        return http.run_on_worker([this, exchange] {
          if (exchange->closed()) return;
          http.poster()([exchange, body = status_json(status())] { exchange->respond({.body = body}); });
        });
    }
  }

  void refuse(const Route& route, const ApiError& error, HttpExchange& exchange) const {
    const auto reason = refusal_of(error);
    if (reason && std::holds_alternative<Generate>(route.action)) telemetry->publish(RequestRefused{*reason});
    exchange.respond(error.response());
  }

  void read_on_worker(const Route& route, std::string body, const std::shared_ptr<const ServedModel>& model,
                      const std::shared_ptr<HttpExchange>& exchange) {
    const RunningJobs::Origin origin{std::string(route.path), std::chrono::steady_clock::now(), exchange};
    http.run_on_worker([this, &route, body = std::move(body), model, origin] {
      if (origin.exchange->closed()) return;
      const auto outcome = std::make_shared<Outcome>(read_body(route, body, *model));
      http.poster()([this, &route, outcome, model, origin] {
        std::visit(Overloaded{
                       [&](HttpResponse& response) { origin.exchange->respond(std::move(response)); },
                       [&](ApiError& error) { refuse(route, error, *origin.exchange); },
                       [&](Job& job) {
                         const auto error = jobs.start(std::move(job), model->engine, origin);
                         if (error) refuse(route, *error, *origin.exchange);
                       },
                   },
                   *outcome);
      });
    });
  }

  const Seconds step_limit;
  const std::shared_ptr<Telemetry> telemetry;
  std::mutex mutex;
  Serving serving;  // Guarded by `mutex`.
  std::atomic<bool> draining = false;
  HttpServer http;
  const std::string address;
  RunningJobs jobs;
};

Server::Server(ServerOptions options) : parts_(std::make_unique<Parts>(std::move(options))) {}

Server::~Server() = default;

std::uint16_t Server::port() const { return parts_->http.port(); }

std::string Server::address() const { return parts_->address; }

Status Server::status() const { return parts_->status(); }

void Server::cancel(RequestId id) {
  parts_->http.poster()([&jobs = parts_->jobs, id] { jobs.withdraw(id); });
}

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
