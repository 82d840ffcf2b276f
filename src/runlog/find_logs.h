// From a path that a user gave to the runs that it holds.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace assay::runlog {

// Where one run's log is, or will be.
struct Source {
  enum class Kind {
    kFile,         // Or a named pipe, or "-" for standard input.
    kCheckpoints,  // A folder whose newest trainer_state.json is the log.
    kEvents,       // A folder whose event files, with those of train/ and validation/, are the log.
    kAwaited,      // A path that is not there yet, or a folder with no log yet.
  };

  std::string name;  // For people: the path, safe to print.
  std::filesystem::path path;
  Kind kind = Kind::kFile;
};

// At least one source, in the order of their paths. In a folder, logs are known by their first 256 kB, and the several
// logs that a Trainer leaves of one run count once.
std::vector<Source> find_logs(const std::filesystem::path& path);

// The files that hold a source's log at present.
std::vector<std::filesystem::path> files_of(const Source& source);

}  // namespace assay::runlog
