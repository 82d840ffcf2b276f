// A request that failed, and how OpenAI's API words that.
#pragma once

#include <string>

#include "server/http_exchange.h"

namespace assay {

struct ApiError {
  int status = 500;
  std::string message;
  std::string param;  // The field at fault, if one is.
  std::string code;   // Set where clients match on one.

  // For a `catch` block. Bad input is a 400, and anything else a 500.
  static ApiError from_current_exception();

  std::string json() const;
  HttpResponse response() const { return {.status = status, .body = json()}; }
};

}  // namespace assay
