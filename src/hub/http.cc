#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <exception>

#include "base/error.h"

namespace assay {
namespace {

using Clock = std::chrono::steady_clock;

// What curl's callbacks share during one request.
struct Transfer {
  CURL* handle;
  const BodySink& sink;
  std::uint64_t first;
  std::chrono::seconds stall_timeout;
  std::uint64_t received = 0;
  Clock::time_point last_heard = Clock::now();
  bool stopped = false;  // By choice, so curl's write error is no fault.
  std::exception_ptr thrown;
};

long status_of(CURL* handle) {
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::size_t on_body(char* data, std::size_t, std::size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const long status = status_of(transfer.handle);
  const std::uint64_t offset = (status == 206 ? transfer.first : 0) + transfer.received;
  try {
    transfer.stopped = (status != 200 && status != 206) || !transfer.sink(offset, {data, size});
  } catch (...) {  // It may not unwind through C.
    transfer.thrown = std::current_exception();
    transfer.stopped = true;
  }
  transfer.received += size;
  transfer.last_heard = Clock::now();
  return transfer.stopped ? CURL_WRITEFUNC_ERROR : size;
}

int on_tick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  const Transfer& transfer = *static_cast<Transfer*>(context);
  return Clock::now() - transfer.last_heard > transfer.stall_timeout ? 1 : 0;
}

HttpResult::Fault fault_of(CURLcode code) {
  switch (code) {
    case CURLE_OK:
      return HttpResult::Fault::kNone;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return HttpResult::Fault::kCertificate;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS:
      return HttpResult::Fault::kAddress;
    default:
      return HttpResult::Fault::kNetwork;
  }
}

}  // namespace

HttpClient::HttpClient(const HubSettings& settings)
    : handle_(curl_easy_init(), curl_easy_cleanup), stall_timeout_(settings.stall_timeout) {
  CURL* handle = handle_.get();
  ensure(handle != nullptr, "libcurl starts");
  const bool plain = settings.endpoint.starts_with("http://");
  if (!plain && !settings.endpoint.starts_with("https://")) {
    throw InputError("The hub's address {:?} is not a URL; set HF_ENDPOINT to one that starts with https://.",
                     settings.endpoint);
  }
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, plain ? "http,https" : "https");
  curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "assay");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  if (settings.certificates) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, settings.certificates->c_str());
    curl_easy_setopt(handle, CURLOPT_PROXY_CAINFO, settings.certificates->c_str());
  }
  if (settings.token) {
    if (!std::ranges::all_of(*settings.token, [](unsigned char c) { return c > ' ' && c < 0x7F; })) {
      throw InputError(
          "The Hugging Face token is not one word of ASCII; put the token alone in HF_TOKEN or in the "
          "token file.");
    }
    // curl drops this credential when a redirect changes the scheme, the host or the port.
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, settings.token->c_str());
  }
}

HttpResult HttpClient::get(const std::string& url, std::uint64_t first, std::uint64_t last, const BodySink& sink) {
  CURL* handle = handle_.get();
  Transfer transfer{.handle = handle, .sink = sink, .first = first, .stall_timeout = stall_timeout_};
  const std::string range = fmt::format("{}-{}", first, last == 0 ? "" : std::to_string(last));
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_RANGE, first == 0 && last == 0 ? nullptr : range.c_str());
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  const CURLcode code = curl_easy_perform(handle);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  return {
      .fault = fault_of(transfer.stopped ? CURLE_OK : code),
      .cause = code == CURLE_ABORTED_BY_CALLBACK ? fmt::format("nothing came for {} s", stall_timeout_.count())
                                                 : curl_easy_strerror(code),
      .status = status_of(handle),
  };
}

std::string HttpClient::header(const char* name) const {
  curl_header* found = nullptr;
  return curl_easy_header(handle_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

std::string url_encoded(std::string_view text, std::string_view kept) {
  constexpr std::string_view kUnreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
  std::string encoded;
  for (const char c : text) {
    if (kUnreserved.find(c) != text.npos || kept.find(c) != text.npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

}  // namespace assay
