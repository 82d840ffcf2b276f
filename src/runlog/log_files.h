// The files of one log, read into one run for as long as they only grow.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runlog/find_logs.h"
#include "runlog/formats/events.h"
#include "runlog/log_reader.h"
#include "runlog/run_builder.h"
#include "runlog/tail.h"

namespace assay::runlog {

class LogFiles {
 public:
  explicit LogFiles(Source source) : source_(std::move(source)) {}

  // False when `paths` lack a file that has been read, so that the run is no longer theirs.
  bool use(const std::vector<std::filesystem::path>& paths);

  // After `kRewritten`, the run stays as it was, and a new object must read the files.
  Tail::Change read(bool wait);

  // Reads a last line that has no end. Should the file grow after all, that counts as a rewrite.
  void finish();

  const Run& run() const { return builder_.run(); }
  const LogReader& reader() const { return reader_; }
  bool exists() const { return !files_.empty() && files_.front()->tail.is_open(); }
  bool is_pipe() const { return !files_.empty() && files_.front()->tail.is_pipe(); }
  bool has_closed() const { return !files_.empty() && files_.front()->tail.has_closed(); }
  bool has_finished() const { return finished_; }

  // Whether the run is fit to take the place of the one from before a rewrite.
  bool whole() const;

  // The latest change to any of the files; absent for a pipe.
  std::optional<std::chrono::system_clock::time_point> modified() const;

 private:
  struct File {
    explicit File(std::filesystem::path path) : tail(std::move(path)) {}

    Tail tail;
    std::optional<Events> events;  // In a folder of events. Any other log is one file, and goes to `reader_`.
  };

  bool read_stream(Tail& tail, bool wait);
  bool merge_events();

  Source source_;
  RunBuilder builder_;
  LogReader reader_{builder_};
  std::vector<std::unique_ptr<File>> files_;
  bool finished_ = false;
};

}  // namespace assay::runlog
