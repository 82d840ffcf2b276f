#include "base/machine.h"

#include <unistd.h>
#ifdef __linux__
#include <malloc.h>
#include <sched.h>
#endif

#include <algorithm>
#include <cmath>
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

// What follows `start` on the first line that begins with it.
std::optional<std::string> read_line(const fs::path& path, std::string_view start = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(start)) return line.substr(start.size());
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

std::size_t allowed_cores([[maybe_unused]] const fs::path& root) {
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

// The lowest that `limit_of` gives for any of the process's control groups. None if it can see none of them.
template <class LimitOf>
std::optional<double> tightest_limit(const fs::path& root, const std::string& controller, const LimitOf& limit_of) {
  std::optional<double> tightest;
  for (const fs::path& group : control_groups(root, controller)) {
    if (std::error_code unreadable; !fs::is_directory(group, unreadable)) continue;
    tightest = std::min(tightest.value_or(HUGE_VAL), limit_of(group));
  }
  return tightest;
}

std::optional<double> cpu_quota(const fs::path& root) {
  const auto cores = [](std::optional<std::uint64_t> quota, std::optional<std::uint64_t> period) {
    return quota && period && *period > 0 ? static_cast<double>(*quota) / static_cast<double>(*period) : HUGE_VAL;
  };
  return tightest_limit(root, "cpu", [&](const fs::path& group) {
    return std::min(cores(read_number(group / "cpu.max"), read_number(group / "cpu.max", 1)),
                    cores(read_number(group / "cpu.cfs_quota_us"), read_number(group / "cpu.cfs_period_us")));
  });
}

std::optional<double> memory_limit(const fs::path& root) {
  return tightest_limit(root, "memory", [](const fs::path& group) {
    auto bytes = read_number(group / "memory.max");
    if (!bytes) bytes = read_number(group / "memory.limit_in_bytes");
    // The first version of cgroups writes "no limit" as nearly 2^63.
    return bytes && *bytes < std::uint64_t{1} << 62 ? static_cast<double>(*bytes) : HUGE_VAL;
  });
}

std::optional<std::string> cpu_name(const fs::path& root) {
  const std::string line = read_line(root / "proc/cpuinfo", "model name").value_or("");
  const std::size_t first = line.find_first_not_of(" \t:");
  if (first == std::string::npos) return std::nullopt;
  return line.substr(first, line.find_last_not_of(' ') + 1 - first);
}

std::optional<std::size_t> all_cores(const fs::path& root) {
  std::set<std::uint64_t> cores;  // Each by its first hardware thread.
  std::error_code unreadable;
  for (const auto& cpu : fs::directory_iterator(root / "sys/devices/system/cpu", unreadable)) {
    if (const auto first = read_number(cpu.path() / "topology/thread_siblings_list")) cores.insert(*first);
  }
  return cores.empty() ? std::nullopt : std::optional(cores.size());
}

std::vector<MachineFacts::Cache> cpu_caches(const fs::path& root) {
  std::vector<MachineFacts::Cache> caches;
  for (int index = 0;; ++index) {
    const fs::path cache = root / "sys/devices/system/cpu/cpu0/cache" / ("index" + std::to_string(index));
    const auto level = read_number(cache / "level"), kilobytes = read_number(cache / "size");  // Such as "48K".
    if (!level) return caches;
    const auto type = read_line(cache / "type");
    const char* suffix = type == "Data" ? "d" : type == "Instruction" ? "i" : "";
    if (kilobytes) caches.push_back({"L" + std::to_string(*level) + suffix, *kilobytes * 1024});
  }
}

// From a line such as "always [madvise] never".
std::optional<std::string> huge_page_mode(const fs::path& root) {
  const std::string line = read_line(root / "sys/kernel/mm/transparent_hugepage/enabled").value_or("");
  const std::size_t open = line.find('['), close = line.find(']', open);
  if (close == std::string::npos) return std::nullopt;
  return line.substr(open + 1, close - open - 1);
}

std::optional<double> most_open_files(const fs::path& root) {
  std::istringstream words(read_line(root / "proc/self/limits", "Max open files").value_or(""));
  std::uint64_t soft = 0;  // Linux allows no unlimited number of files.
  return words >> soft ? std::optional(static_cast<double>(soft)) : std::nullopt;
}

}  // namespace

std::size_t usable_cores(const fs::path& root) {
  const double cores = std::min(static_cast<double>(allowed_cores(root)), cpu_quota(root).value_or(HUGE_VAL));
  return std::max<std::size_t>(static_cast<std::size_t>(cores), 1);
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

MachineFacts machine_facts(const fs::path& root) {
  const auto kilobytes = read_entry(root / "proc/meminfo", "MemTotal:");
  return {.cpu_name = cpu_name(root),
          .physical_cores = all_cores(root),
          .caches = cpu_caches(root),
          .cpu_quota = cpu_quota(root),
          .total_memory = kilobytes ? std::optional(*kilobytes * 1024) : std::nullopt,
          .memory_limit = memory_limit(root),
          .huge_pages = huge_page_mode(root),
          .open_files = most_open_files(root)};
}

std::optional<std::uint64_t> free_disk_space(const fs::path& path) {
  std::error_code error;
  for (fs::path place = fs::absolute(path, error);; place = place.parent_path()) {
    const fs::space_info space = fs::space(place, error);
    if (!error) return space.available;
    if (error != std::errc::no_such_file_or_directory || !place.has_relative_path()) return std::nullopt;
  }
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace assay
