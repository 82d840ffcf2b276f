#include "server/api_error.h"

#include "base/error.h"
#include "server/json_text.h"

namespace assay {

ApiError ApiError::from_current_exception() {
  try {
    throw;
  } catch (const FieldError& error) {
    return {400, error.what(), error.field(), error.code()};
  } catch (const InputError& error) {
    return {400, error.what()};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

std::string ApiError::json() const {
  const auto or_null = [](const std::string& text) { return text.empty() ? "null" : json_string(text); };
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})", json_string(message),
                     status < 500 ? "invalid_request_error" : "server_error", or_null(param), or_null(code));
}

}  // namespace assay
