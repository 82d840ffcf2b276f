// The training logs at the paths that a user gave, kept up to date by one thread and read by another. The reader sees
// the runs themselves and no copy, and never waits for a log to be parsed.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "runlog/follower.h"

namespace assay::tui {

struct WatchedLog {
  runlog::Follower follower;
  std::string problem;  // Why it could not be read, until it can.

  const std::string& name() const { return follower.source().name; }
  const runlog::Run& run() const { return follower.run(); }
  const runlog::Summary& summary() const { return follower.summary(); }
};

// Never empty.
using Logs = std::span<const WatchedLog>;

class Watchlist {
 public:
  // Finds the logs, each once, and reads none yet. For "-" it keeps a duplicate of standard input.
  explicit Watchlist(const std::vector<std::string>& paths);

  // For a single look, in place of all that follows. Throws `InputError` for the first path that has no readable log.
  Logs read_to_end();

  // Takes what the logs have gained, and says whether anything changed. A log that fails keeps its `problem`.
  bool poll();
  // Takes up the logs that have appeared in the folders, and drops those that have left them.
  bool search();

  // Polls and searches until `stop`, the more seldom the more that costs. It calls `on_change` when a reader should
  // look again.
  void follow(const std::stop_token& stop, const std::function<void()>& on_change);

  // From any thread. Calls `reader` unless the logs are being read or have not been yet; `follow` then says when to
  // try again. The revision differs whenever the logs do.
  bool try_read(const std::function<void(Logs, std::uint64_t revision)>& reader);

  // On the thread that polls: the first problem, if every log has one and none has given a row. Otherwise empty.
  std::string refusal() const;

 private:
  struct Place {
    std::filesystem::path path;
    std::vector<runlog::Source> sources;
  };

  bool match_places();

  std::vector<Place> places_;
  bool has_pipe_ = false;
  bool had_rows_ = false;
  std::atomic<bool> reader_waits_ = false;
  std::mutex mutex_;  // Held to change what follows, and by other threads to read it.
  std::vector<WatchedLog> logs_;
  std::uint64_t revision_ = 0;
};

}  // namespace assay::tui
