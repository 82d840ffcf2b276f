// Keeps a run up to date with its log. It reads only what is new, and starts again when the file has been rewritten or
// replaced. It has no thread, and belongs to one.
#pragma once

#include <memory>

#include "runlog/find_logs.h"
#include "runlog/run.h"
#include "runlog/summary.h"

namespace assay::runlog {

class Follower {
 public:
  // Reads nothing yet. For "-" it keeps a duplicate of standard input, so the caller may then reopen that.
  explicit Follower(Source source);
  Follower(Follower&&) noexcept;
  Follower& operator=(Follower&&) noexcept;
  ~Follower();

  // Takes what has come, without waiting for more, and says whether the run or its status changed. When nothing has
  // come it costs a `stat` for each file. Throws `InputError` for a file that cannot be read or is no training log.
  bool poll();

  // For a single look: reads all there is, a last line without a line feed too, and waits for a pipe to end. Throws as
  // `poll` does, and also when there is no log at the path.
  void read_to_end();

  // An awaited source becomes the first log that appears there.
  const Source& source() const;

  // Both are as of the last `poll` or `read_to_end`, cost nothing, and last until the next.
  const Run& run() const;
  const Summary& summary() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace assay::runlog
