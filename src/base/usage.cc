#include "base/usage.h"

#include <unistd.h>

#include <ctime>
#include <fstream>

namespace assay {

ProcessUsage process_usage() {
  ProcessUsage usage{.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
  std::uint64_t all_pages = 0, resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> all_pages >> resident_pages) {
    usage.resident_bytes = resident_pages * sysconf(_SC_PAGESIZE);
  }
  return usage;
}

}  // namespace assay
