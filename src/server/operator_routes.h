// The answers that are for those who run the server, and not for its clients.
#pragma once

#include <functional>

#include "server/api_error.h"
#include "server/http_exchange.h"
#include "telemetry/progress.h"

namespace assay {

// /ready's refusal: `error`, with how far start-up has come beside it.
HttpResponse not_ready(const ApiError& error, const StartupView& startup);

// POST /v1/requests/cancel. It is taken only from a program on this machine: not through a proxy, and not from a web
// page. `withdraw` says whether the request was open.
HttpResponse cancel_request(const HttpRequest& request, const std::function<bool(RequestId)>& withdraw);

}  // namespace assay
