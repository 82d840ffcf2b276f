// The bytes of a file or a pipe that have not been read yet. It notices when those that have are no longer the file's.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace assay::runlog {

class Tail {
 public:
  enum class Change { kNone, kGrown, kRewritten };

  // "-" is standard input. A file need not exist yet.
  explicit Tail(std::filesystem::path path);
  Tail(const Tail&) = delete;
  Tail& operator=(const Tail&) = delete;
  ~Tail();

  // Never waits. After `kRewritten` this tail is of no more use. Throws `InputError` when the file cannot be opened.
  Change check();

  // The next piece, which lasts until the next call; empty when there is none now. Only a pipe waits, and only if told.
  std::string_view read(bool wait = false);

  const std::filesystem::path& path() const { return path_; }
  bool is_open() const { return descriptor_ >= 0; }
  bool is_pipe() const { return is_pipe_; }
  bool has_closed() const { return has_closed_; }

  // A file's time of last change, as of the last `check`.
  std::chrono::system_clock::time_point modified() const;

 private:
  bool still_has(std::string_view bytes, std::uint64_t offset) const;
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  bool is_pipe_ = false;
  bool has_closed_ = false;
  struct stat status_{};
  std::uint64_t offset_ = 0;
  std::string piece_;
  // The first and the last bytes read. A rewrite that keeps both, and does not shorten the file, passes for growth.
  std::string first_bytes_;
  std::string last_bytes_;
};

}  // namespace assay::runlog
