#include "server/operator_routes.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/field.h"
#include "server/json_body.h"

namespace assay {
namespace {

// The body is read on the I/O thread.
constexpr std::size_t kMaxCancelBytes = 1000;

// From 0 to 1. Each phase has an equal share, and that of the weight load fills with its bytes.
double progress_of(const StartupView& startup) {
  auto done = static_cast<double>(startup.phases_done());
  if (startup.current() == Phase::weight_load && startup.weights && startup.weights->read.total > 0) {
    done += static_cast<double>(startup.weights->read.done) / static_cast<double>(startup.weights->read.total);
  }
  return done / kPhaseNames.size();
}

// A proxy's clients and a browser's pages also arrive from loopback, but these headers give them away.
bool is_from_operator(const HttpRequest& request) {
  constexpr auto kSigns = std::to_array<std::string_view>({"forwarded", "x-forwarded-for", "x-real-ip", "origin"});
  return request.from_loopback &&
         std::ranges::find_first_of(request.headers, kSigns, {}, [](const auto& header) -> std::string_view {
           return header.first;
         }) == request.headers.end();
}

}  // namespace

HttpResponse not_ready(const ApiError& error, const StartupView& startup) {
  HttpResponse response = error.response();
  Json body = Json::parse(response.body);
  const std::optional<Phase> phase = startup.current();
  body["phase"] = phase ? Json(name_of(*phase)) : Json();
  body["progress"] = progress_of(startup);
  response.body = to_json_text(body);
  return response;
}

HttpResponse cancel_request(const HttpRequest& request, const std::function<bool(RequestId)>& withdraw) {
  if (!is_from_operator(request)) {
    const char* message =
        "Only a program on the server's own machine may cancel requests; connect from there to its loopback address, "
        "with no proxy or browser.";
    return ApiError{.status = 403, .message = message, .code = "not_local"}.response();
  }
  try {
    if (request.body.size() > kMaxCancelBytes) {
      throw InputError("The body is larger than {} bytes; send only the request's `id`.", kMaxCancelBytes);
    }
    const Json body = parse_json_body(request.body);
    const auto id = static_cast<RequestId>(Field(body)["id"].integer(0));
    if (withdraw(id)) return {.body = fmt::format(R"({{"id":{},"cancelled":true}})", id)};
    const std::string message = fmt::format("No open request has the id {}; /v1/status lists those that are open.", id);
    return ApiError{404, message, "id", "request_not_found"}.response();
  } catch (const std::exception&) {
    return ApiError::from_current_exception().response();
  }
}

}  // namespace assay
