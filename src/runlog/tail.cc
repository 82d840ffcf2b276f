#include "runlog/tail.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/display.h"
#include "base/error.h"

namespace assay::runlog {
namespace {

constexpr std::size_t kPieceSize = 64 << 10;
constexpr std::size_t kRemembered = 4 << 10;

std::chrono::system_clock::time_point time_of(const struct stat& status) {
  using std::chrono::system_clock;
  const auto since = std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
  return system_clock::time_point(std::chrono::duration_cast<system_clock::duration>(since));
}

}  // namespace

Tail::Tail(std::filesystem::path path) : path_(std::move(path)) {
  if (path_ != "-") return;
  descriptor_ = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  if (descriptor_ < 0) fail();
  is_pipe_ = true;
}

Tail::~Tail() {
  if (is_open()) ::close(descriptor_);
}

void Tail::fail() const {
  const std::string reason = std::generic_category().message(errno);
  throw InputError("Cannot read {} ({}); check the path and its permissions.", on_one_line(path_.string()), reason);
}

std::chrono::system_clock::time_point Tail::modified() const { return time_of(status_); }

Tail::Change Tail::check() {
  if (is_pipe_) return has_closed_ ? Change::kNone : Change::kGrown;
  if (!is_open()) {
    descriptor_ = ::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    if (descriptor_ < 0 && errno == ENOENT) return Change::kNone;
    if (descriptor_ < 0 || ::fstat(descriptor_, &status_) != 0) fail();
    is_pipe_ = !S_ISREG(status_.st_mode);
    return Change::kGrown;
  }

  struct stat now{};
  if (::stat(path_.c_str(), &now) != 0) return Change::kNone;  // What was read stands until a file is there again.
  const struct stat before = std::exchange(status_, now);
  const auto size = static_cast<std::uint64_t>(now.st_size);
  if (now.st_ino != before.st_ino || now.st_dev != before.st_dev || size < offset_) return Change::kRewritten;
  if (size == offset_ && time_of(now) == time_of(before)) return Change::kNone;
  const bool same = still_has(first_bytes_, 0) && still_has(last_bytes_, offset_ - last_bytes_.size());
  return same ? Change::kGrown : Change::kRewritten;
}

bool Tail::still_has(std::string_view bytes, std::uint64_t offset) const {
  std::string now(bytes.size(), '\0');
  return ::pread(descriptor_, now.data(), now.size(), static_cast<off_t>(offset)) == std::ssize(now) && now == bytes;
}

std::string_view Tail::read(bool wait) {
  if (!is_open() || has_closed_) return {};
  piece_.resize(kPieceSize);
  ssize_t size = -1;
  while (size < 0) {
    pollfd request{.fd = descriptor_, .events = POLLIN};
    if (is_pipe_ && ::poll(&request, 1, wait ? -1 : 0) <= 0) {
      if (wait && errno == EINTR) continue;
      return {};
    }
    size = ::read(descriptor_, piece_.data(), piece_.size());
    if (size < 0 && errno != EINTR && errno != EAGAIN) fail();
  }
  has_closed_ = is_pipe_ && size == 0;

  const std::string_view bytes(piece_.data(), size);
  offset_ += bytes.size();
  first_bytes_ += bytes.substr(0, kRemembered - first_bytes_.size());
  last_bytes_ += bytes.substr(bytes.size() - std::min(bytes.size(), kRemembered));
  last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), kRemembered));
  return bytes;
}

}  // namespace assay::runlog
