// For tests: a blocking HTTP client on loopback that shares no code with the server, and can stop at any byte.
#pragma once

#include <fmt/format.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace assay {

struct TestReply {
  int status = 0;
  std::string head;
  std::string body;

  bool has_header(std::string_view line) const { return head.find(fmt::format("\r\n{}\r\n", line)) != head.npos; }
};

inline std::string post_text(std::string_view path, std::string_view body) {
  return fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
}

inline std::string get_text(std::string_view path) {
  return fmt::format("GET {} HTTP/1.1\r\nHost: localhost\r\n\r\n", path);
}

class TestClient {
 public:
  explicit TestClient(std::uint16_t port, const char* host = "127.0.0.1") {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* address = nullptr;
    require(getaddrinfo(host, std::to_string(port).c_str(), &hints, &address) == 0, "resolve");
    socket_ = socket(address->ai_family, SOCK_STREAM, 0);
    const int connected = connect(socket_, address->ai_addr, address->ai_addrlen);
    freeaddrinfo(address);
    require(connected == 0, "connect");
    const timeval patience{.tv_sec = 60};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  }
  TestClient(const TestClient&) = delete;
  TestClient& operator=(const TestClient&) = delete;
  ~TestClient() { close(socket_); }

  TestClient& send(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      require(count > 0, "send");
      bytes.remove_prefix(count);
    }
    return *this;
  }

  // Whether a read would not have to wait.
  bool readable() const {
    pollfd watched{.fd = socket_, .events = POLLIN};
    return !input_.empty() || poll(&watched, 1, 0) > 0;
  }

  TestReply read_head() {
    TestReply reply{.head = read_through("\r\n\r\n")};
    reply.status = std::stoi(reply.head.substr(reply.head.find(' ')));
    return reply;
  }

  // Empty at the end of the body.
  std::string read_chunk() {
    std::string chunk = read_bytes(std::stoul(read_through("\r\n"), nullptr, 16));
    require(read_bytes(2) == "\r\n", "find the end of a chunk");
    return chunk;
  }

  TestReply read_body(TestReply reply) {
    constexpr std::string_view kLength = "Content-Length:";
    if (const auto place = reply.head.find(kLength); place != std::string::npos) {
      reply.body = read_bytes(std::stoul(reply.head.substr(place + kLength.size())));
    } else if (reply.has_header("Transfer-Encoding: chunked")) {
      for (std::string chunk = read_chunk(); !chunk.empty(); chunk = read_chunk()) reply.body += chunk;
    } else {
      reply.body = read_until_closed();
    }
    return reply;
  }

  TestReply read_reply() { return read_body(read_head()); }

  std::string read_until_closed() {
    while (receive()) continue;
    return read_bytes(input_.size());
  }

 private:
  static void require(bool done, std::string_view action) {
    if (!done) throw std::runtime_error(fmt::format("the test client could not {}", action));
  }

  bool receive() {
    std::array<char, 65536> bytes;
    const ssize_t count = recv(socket_, bytes.data(), bytes.size(), 0);
    require(count >= 0, "receive");
    input_.append(bytes.data(), count);
    return count > 0;
  }

  std::string read_bytes(std::size_t count) {
    while (input_.size() < count) require(receive(), "read a whole answer");
    std::string bytes = input_.substr(0, count);
    input_.erase(0, count);
    return bytes;
  }

  std::string read_through(std::string_view mark) {
    while (input_.find(mark) == std::string::npos) require(receive(), "read a whole answer");
    return read_bytes(input_.find(mark) + mark.size());
  }

  int socket_ = -1;
  std::string input_;
};

}  // namespace assay
