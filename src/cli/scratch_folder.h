// A new folder for large unfinished files. It goes with this object, and also when Ctrl-C or SIGTERM ends the process.
// It holds a `SignalWatcher`, so make it before any thread, and keep it to the end of the command.
#pragma once

#include <filesystem>

#include "cli/signals.h"

namespace assay {

class ScratchFolder {
 public:
  // Its name is `beside` with a random ending. Throws `InputError`.
  explicit ScratchFolder(const std::filesystem::path& beside);
  ~ScratchFolder() { remove(); }

  const std::filesystem::path& path() const { return path_; }

 private:
  void remove() const;

  std::filesystem::path path_;
  SignalWatcher signals_;
};

}  // namespace assay
