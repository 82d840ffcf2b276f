// What this process is using now.
#pragma once

#include <cstdint>
#include <optional>

namespace assay {

struct ProcessUsage {
  double cpu_seconds = 0;  // Of all its threads, since it started.
  std::optional<std::uint64_t> resident_bytes;
};

ProcessUsage process_usage();

}  // namespace assay
