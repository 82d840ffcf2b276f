// GET requests over one reused connection. Redirects are followed, never from HTTPS down to HTTP, and the token goes
// only to the scheme, host and port of the URL that was asked for.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "hub/hub.h"

namespace assay {

struct HttpResult {
  enum class Fault { kNone, kNetwork, kCertificate, kAddress };

  Fault fault = Fault::kNone;
  std::string cause;  // Of the fault.
  long status = 0;

  bool succeeded() const { return fault == Fault::kNone && (status == 200 || status == 206); }
  bool transient() const { return fault == Fault::kNetwork || status == 408 || status == 429 || status >= 500; }
};

// Takes the body's bytes from `offset` on, and returns whether it wants more. A server that does not serve ranges
// starts again at 0. What it throws reaches the caller of `get`.
using BodySink = std::function<bool(std::uint64_t offset, std::string_view bytes)>;

class HttpClient {
 public:
  explicit HttpClient(const HubSettings& settings);

  // `last` is the last byte wanted, or 0 for all. The body of an error does not reach `sink`.
  HttpResult get(const std::string& url, std::uint64_t first, std::uint64_t last, const BodySink& sink);

  // Of the last response; empty if it had none.
  std::string header(const char* name) const;

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
  std::chrono::seconds stall_timeout_;
};

// Percent-encodes all but the unreserved characters and those in `kept`.
std::string url_encoded(std::string_view text, std::string_view kept = {});

}  // namespace assay
