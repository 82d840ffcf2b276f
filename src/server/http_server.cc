// The only file that includes Boost, which is slow to compile.

// GCC warns that ThreadSanitizer cannot see Asio's fences. Nothing here rests on them: tasks cross threads under locks.
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"
#endif

#include "server/http_server.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/cancel_at.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <condition_variable>
#include <locale>
#include <mutex>
#include <set>
#include <thread>

#include "base/display.h"
#include "base/error.h"

namespace assay {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Parser = http::request_parser<http::string_body>;

constexpr std::size_t kWorkers = 4;
constexpr std::size_t kReadBytes = 16'384;
constexpr auto kLingerTime = std::chrono::seconds(5);
constexpr auto kAcceptPause = std::chrono::milliseconds(50);

// Counts the exchanges that a drain waits for: those that began before it.
class OpenExchanges {
 public:
  // The exchange counts for as long as the result lives.
  std::shared_ptr<void> enter() {
    const std::scoped_lock lock(mutex_);
    if (draining_) return nullptr;
    ++count_;
    return {this, [](OpenExchanges* self) { self->leave(); }};
  }

  bool draining() const { return draining_; }

  void drain() {
    std::unique_lock lock(mutex_);
    draining_ = true;
    none_left_.wait(lock, [this] { return count_ == 0; });
  }

 private:
  void leave() {
    const std::scoped_lock lock(mutex_);
    if (--count_ == 0) none_left_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable none_left_;
  std::size_t count_ = 0;
  std::atomic<bool> draining_ = false;
};

// What a request allows its answer.
struct Framing {
  bool keep_alive = false;
  bool can_chunk = false;  // Without chunks, as in HTTP/1.0, a stream ends with the connection.
  bool head_only = false;
};

// `length` is absent for a stream.
std::string head_text(const HttpResponse& head, std::optional<std::size_t> length, const Framing& framing) {
  const std::string_view reason = http::obsolete_reason(http::int_to_status(head.status));
  std::string text = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nConnection: {}\r\n", head.status, reason,
                                 head.content_type, framing.keep_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : head.headers) text += fmt::format("{}: {}\r\n", name, value);
  if (length) {
    text += fmt::format("Content-Length: {}\r\n", *length);
  } else if (framing.can_chunk) {
    text += "Transfer-Encoding: chunked\r\n";
  }
  return text + "\r\n";
}

bool has_loopback_peer(const tcp::socket& socket) {
  error_code error;
  const asio::ip::address peer = socket.remote_endpoint(error).address();
  if (error) return false;
  // A socket that listens on IPv6 sees its IPv4 clients under mapped addresses.
  const bool mapped = peer.is_v6() && peer.to_v6().is_v4_mapped();
  return mapped ? asio::ip::make_address_v4(asio::ip::v4_mapped, peer.to_v6()).is_loopback() : peer.is_loopback();
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const HttpOptions& options, OpenExchanges& open)
      : socket_(std::move(socket)),
        from_loopback_(has_loopback_peer(socket_)),
        written_(socket_.get_executor(), Clock::time_point::max()),
        options_(options),
        open_(open) {}

  static awaitable<void> run(std::shared_ptr<Connection> self) {
    self->socket_.set_option(tcp::no_delay(true));
    self->socket_.non_blocking(true);
    for (bool again = true; again;) again = co_await self->serve_one();
    co_await self->linger();
  }

 private:
  // Whether the connection may carry another request.
  awaitable<bool> serve_one() {
    if (input_.size() == 0) {
      const error_code error = co_await receive(Clock::now() + options_.limits.idle_time);
      if (error) co_return false;
    }
    Parser parser;
    const error_code error = co_await read_request(parser);
    const auto counted = open_.enter();
    const auto exchange = new_exchange();

    Framing framing;
    if (error) {
      exchange->respond(refusal(error));
    } else {
      auto& message = parser.get();
      framing = {message.keep_alive(), message.version() >= 11, message.method() == http::verb::head};
      options_.handle(take_request(message), exchange);
      if (!exchange->ended()) watch_for_leaving(exchange);
    }
    const bool again = co_await send_answer(*exchange, framing);
    exchange->close();
    socket_.cancel();
    co_return again;
  }

  HttpRequest take_request(Parser::value_type& message) const {
    const std::string_view target = message.target();
    HttpRequest request{.method = std::string(message.method_string()),
                        .path = std::string(target.substr(0, target.find('?'))),
                        .body = std::move(message.body()),
                        .from_loopback = from_loopback_};
    for (const auto& header : message) {
      std::string& name = request.headers.emplace_back(header.name_string(), header.value()).first;
      for (char& letter : name) letter = std::tolower(letter, std::locale::classic());
    }
    return request;
  }

  std::shared_ptr<HttpExchange> new_exchange() {
    const auto wake = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->written_.cancel();
    };
    const auto drop = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->drop_client();
    };
    return std::make_shared<HttpExchange>(options_.limits.unsent_bytes, wake, drop);
  }

  // Fails the write under way, and any later one.
  void drop_client() {
    error_code error;
    error = socket_.shutdown(tcp::socket::shutdown_both, error);
    socket_.cancel();
  }

  awaitable<error_code> read_request(Parser& parser) {
    parser.header_limit(static_cast<std::uint32_t>(options_.limits.header_bytes));
    parser.body_limit(options_.limits.body_bytes);
    const auto deadline = Clock::now() + options_.limits.request_time;
    while (!parser.is_done()) {
      const bool had_header = parser.is_header_done();
      error_code error = http::error::need_more;
      if (input_.size() > 0) input_.consume(parser.put(input_.data(), error));
      if (error == http::error::need_more) error = co_await receive(deadline);
      if (error) co_return error;
      if (!had_header && parser.is_header_done() && parser.get().version() >= 11 &&
          boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
        error = co_await send("HTTP/1.1 100 Continue\r\n\r\n");
        if (error) co_return error;
      }
    }
    co_return error_code();
  }

  HttpResponse refusal(const error_code& error) const {
    const HttpLimits& limits = options_.limits;
    if (error == http::error::body_limit) {
      return options_.refuse(413,
                             fmt::format("The body is larger than {}; send less.", display_bytes(limits.body_bytes)));
    }
    if (error == http::error::header_limit) {
      return options_.refuse(
          431, fmt::format("The headers are larger than {}; send less.", display_bytes(limits.header_bytes)));
    }
    if (error == asio::error::operation_aborted) {
      return options_.refuse(408, fmt::format("The request did not arrive in full within {} s; send it again.",
                                              std::chrono::duration<double>(limits.request_time).count()));
    }
    return options_.refuse(400,
                           fmt::format("The request is not valid HTTP ({}); use plain HTTP/1.1.", error.message()));
  }

  // Only a read shows that a client has left while nothing is being sent to it. What a pipelining client sends in
  // the meantime is kept, up to a limit past which only a failed write shows it.
  void watch_for_leaving(const std::shared_ptr<HttpExchange>& exchange) {
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this(), exchange](error_code error) {
      if (exchange->closed()) return;
      if (!error) self->input_.commit(self->socket_.read_some(self->input_.prepare(kReadBytes), error));
      if (error && error != asio::error::would_block) {
        exchange->close();
      } else if (self->input_.size() < self->options_.limits.header_bytes) {
        self->watch_for_leaving(exchange);
      }
    });
  }

  // Whether all of it was sent, on a connection that stays open.
  awaitable<bool> send_answer(HttpExchange& exchange, Framing framing) {
    while (!exchange.head() && !exchange.closed()) co_await written_.async_wait(asio::as_tuple);
    if (exchange.closed()) co_return false;

    const bool whole = exchange.ended();
    const bool chunked = !whole && framing.can_chunk;
    framing.keep_alive = framing.keep_alive && (whole || chunked) && !open_.draining();
    std::string body = exchange.take_unsent();
    std::string bytes = head_text(*exchange.head(), whole ? std::optional(body.size()) : std::nullopt, framing);
    while (!exchange.closed()) {
      const bool last = exchange.ended() || framing.head_only;
      if (!framing.head_only) {
        if (!body.empty()) bytes += chunked ? fmt::format("{:x}\r\n{}\r\n", body.size(), body) : body;
        if (last && chunked) bytes += "0\r\n\r\n";
      }
      if (bytes.empty() && !last) {
        co_await written_.async_wait(asio::as_tuple);
      } else {
        const error_code error = co_await send(bytes);
        if (error || last) co_return !error && framing.keep_alive;
      }
      bytes.clear();
      body = exchange.take_unsent();
    }
    co_return false;
  }

  // Closing over unread input resets the connection, and the client may then lose the answer, such as a 413.
  awaitable<void> linger() {
    error_code error;
    error = socket_.shutdown(tcp::socket::shutdown_send, error);
    const auto deadline = Clock::now() + kLingerTime;
    while (!error) {
      input_.clear();
      error = co_await receive(deadline);
    }
  }

  // Gives `operation_aborted` past the deadline.
  awaitable<error_code> receive(Clock::time_point deadline) {
    if (Clock::now() >= deadline) co_return asio::error::operation_aborted;
    const auto [error, count] =
        co_await socket_.async_read_some(input_.prepare(kReadBytes), asio::cancel_at(deadline, asio::as_tuple));
    input_.commit(count);
    co_return error;
  }

  awaitable<error_code> send(std::string_view bytes) {
    while (!bytes.empty()) {
      const auto deadline = Clock::now() + options_.limits.stall_time;
      const auto [error, count] =
          co_await socket_.async_write_some(asio::buffer(bytes), asio::cancel_at(deadline, asio::as_tuple));
      if (error) co_return error;
      bytes.remove_prefix(count);
    }
    co_return error_code();
  }

  tcp::socket socket_;
  const bool from_loopback_;
  asio::steady_timer written_;  // Never expires: cancelling it wakes `send_answer`.
  boost::beast::flat_buffer input_;
  const HttpOptions& options_;
  OpenExchanges& open_;
};

awaitable<void> accept_connections(tcp::acceptor& acceptor, const HttpOptions& options, OpenExchanges& open) {
  asio::steady_timer pause(acceptor.get_executor());
  for (;;) {
    auto [error, socket] = co_await acceptor.async_accept(asio::as_tuple);
    if (error) {
      // Most likely out of descriptors. The client waits in the backlog until one is free.
      pause.expires_after(kAcceptPause);
      co_await pause.async_wait(asio::as_tuple);
    } else {
      asio::co_spawn(acceptor.get_executor(),
                     Connection::run(std::make_shared<Connection>(std::move(socket), options, open)), asio::detached);
    }
  }
}

std::set<asio::ip::address> resolve(asio::io_context& context, std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  error_code error;
  std::set<asio::ip::address> addresses;
  for (const auto& entry : tcp::resolver(context).resolve(host, "0", tcp::resolver::numeric_service, error)) {
    addresses.insert(entry.endpoint().address());
  }
  if (addresses.empty()) {
    throw InputError("The host '{}' has no address; give --host an address of this machine, such as 127.0.0.1.", host);
  }
  return addresses;
}

std::vector<tcp::acceptor> listen(asio::io_context& context, const std::string& host, std::uint16_t port) {
  std::vector<tcp::acceptor> acceptors;
  std::string reason;
  for (const auto& address : resolve(context, host)) {
    try {
      port = acceptors.emplace_back(context, tcp::endpoint(address, port)).local_endpoint().port();
    } catch (const boost::system::system_error& error) {
      if (error.code() == asio::error::address_in_use) {
        throw InputError("Port {} on {} is in use; stop the program that has it, or choose another with --port.", port,
                         host);
      }
      if (error.code() == asio::error::access_denied) {
        throw InputError("This user may not listen on port {}; choose one above 1023 with --port.", port);
      }
      // A name such as localhost may have an IPv6 address on a machine where IPv6 is off.
      reason = error.code().message();
    }
  }
  if (acceptors.empty()) {
    throw InputError("Cannot listen on {} ({}); give --host an address of this machine, such as 127.0.0.1.", host,
                     reason);
  }
  return acceptors;
}

// The way to the I/O thread, for those who may outlive it.
struct Mailbox {
  std::mutex mutex;
  asio::io_context* context = nullptr;
};

}  // namespace

// The context owns the connections, so what they refer to comes before it.
struct HttpServer::Parts {
  HttpOptions options;
  OpenExchanges open;
  asio::io_context context{1};
  std::vector<tcp::acceptor> acceptors;
  std::uint16_t port = 0;
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  asio::thread_pool workers{kWorkers};
  std::thread io_thread;
};

HttpServer::HttpServer(HttpOptions options) : parts_(std::make_unique<Parts>()) {
  parts_->options = std::move(options);
  parts_->acceptors = listen(parts_->context, parts_->options.host, parts_->options.port);
  parts_->port = parts_->acceptors.front().local_endpoint().port();
  parts_->mailbox->context = &parts_->context;
}

HttpServer::~HttpServer() { stop(); }

std::uint16_t HttpServer::port() const { return parts_->port; }

void HttpServer::start() {
  for (tcp::acceptor& acceptor : parts_->acceptors) {
    asio::co_spawn(parts_->context, accept_connections(acceptor, parts_->options, parts_->open), asio::detached);
  }
  parts_->io_thread = std::thread([&context = parts_->context] { context.run(); });
}

void HttpServer::stop() {
  {
    const std::scoped_lock lock(parts_->mailbox->mutex);
    parts_->mailbox->context = nullptr;
  }
  parts_->context.stop();
  if (parts_->io_thread.joinable()) parts_->io_thread.join();
  parts_->workers.stop();
  parts_->workers.join();
}

std::function<void(HttpServer::Task)> HttpServer::poster() const {
  return [mailbox = parts_->mailbox](Task task) {
    const std::scoped_lock lock(mailbox->mutex);
    if (mailbox->context != nullptr) asio::post(*mailbox->context, std::move(task));
  };
}

void HttpServer::run_on_worker(Task task) { asio::post(parts_->workers, std::move(task)); }

void HttpServer::drain() { parts_->open.drain(); }

}  // namespace assay
