#include "base/machine.h"

#include <unistd.h>
#ifdef __linux__
#include <malloc.h>
#include <sched.h>
#endif

#include <algorithm>
#include <fstream>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace assay {
namespace {

namespace fs = std::filesystem;

// None for a missing file, and for the words that mean "no limit": "max" and -1.
std::optional<std::uint64_t> read_number(const fs::path& path, int index = 0) {
  std::ifstream file(path);
  std::int64_t number = -1;
  for (int i = 0; i <= index; ++i) {
    if (!(file >> number)) return std::nullopt;
  }
  return number < 0 ? std::nullopt : std::optional<std::uint64_t>(number);
}

// From a file with lines such as "inactive_file 4096".
std::optional<std::uint64_t> read_entry(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string name;
    std::uint64_t number = 0;
    if (words >> name >> number && name == key) return number;
  }
  return std::nullopt;
}

// The process's control group and those above it, since each may set a limit. Covers both versions of cgroups.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> groups;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    groups.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path())
      groups.push_back(groups.back() / part);
  }
  return groups;
}

std::size_t physical_cores([[maybe_unused]] const fs::path& root) {
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::uint64_t> cores;  // Each by its first hardware thread.
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      const fs::path topology = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu)) / "topology";
      cores.insert(read_number(topology / "thread_siblings_list").value_or(cpu));
    }
    return cores.size();
  }
#endif
  return std::thread::hardware_concurrency();
}

}  // namespace

std::size_t usable_cores(const fs::path& root) {
  std::uint64_t cores = physical_cores(root);
  const auto limit = [&](std::optional<std::uint64_t> quota, std::optional<std::uint64_t> period) {
    if (quota && period > 0U) cores = std::min(cores, *quota / *period);
  };
  for (const fs::path& group : control_groups(root, "cpu")) {
    limit(read_number(group / "cpu.max"), read_number(group / "cpu.max", 1));
    limit(read_number(group / "cpu.cfs_quota_us"), read_number(group / "cpu.cfs_period_us"));
  }
  return std::max<std::uint64_t>(cores, 1);
}

std::uint64_t available_memory(const fs::path& root) {
  const auto kilobytes = read_entry(root / "proc/meminfo", "MemAvailable:");
  std::uint64_t available = kilobytes ? *kilobytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : control_groups(root, "memory")) {
    const auto limit = [&](const char* limit_file, const char* usage_file, const std::string& prefix) {
      const auto most = read_number(group / limit_file);
      if (!most) return;
      const std::uint64_t used = read_number(group / usage_file).value_or(0);
      const std::uint64_t cached = read_entry(group / "memory.stat", prefix + "active_file").value_or(0) +
                                   read_entry(group / "memory.stat", prefix + "inactive_file").value_or(0);
      available = std::min(available, *most - std::min(*most, used - std::min(used, cached)));
    };
    limit("memory.max", "memory.current", "");
    limit("memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return available;
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace assay
