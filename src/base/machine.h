// What this process may use of the machine, with the limits of its container counted in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace assay {

// `root` is where /proc and /sys are found.

// The physical cores that the process may run on, cut to its CPU quota and rounded down. At least 1.
std::size_t usable_cores(const std::filesystem::path& root = "/");

// The memory that could be taken without swapping. Page cache that can be reclaimed counts as free.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

// For people to read. What cannot be found out is absent, and a limit that is not set is infinite.
struct MachineFacts {
  struct Cache {
    std::string name;     // Such as "L1d" or "L3".
    std::uint64_t bytes;  // Of the one that the first core uses.
  };

  std::optional<std::string> cpu_name;
  std::optional<std::size_t> physical_cores;  // Of the whole machine.
  std::vector<Cache> caches;
  std::optional<double> cpu_quota;  // In cores.
  std::optional<std::uint64_t> total_memory;
  std::optional<double> memory_limit;
  std::optional<std::string> huge_pages;  // When the kernel gives transparent ones: "always", "madvise" or "never".
  std::optional<double> open_files;
};

MachineFacts machine_facts(const std::filesystem::path& root = "/");

// The room that this user has on the disk where `path` lies, or would lie once it is made.
std::optional<std::uint64_t> free_disk_space(const std::filesystem::path& path);

// Gives the heap's free pages back to the system, after work that needed much memory for a short time.
void trim_heap();

}  // namespace assay
