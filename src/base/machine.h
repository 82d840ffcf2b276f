// What this process may use of the machine, with the limits of its container counted in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace assay {

// `root` is where /proc and /sys are found.

// The physical cores that the process may run on, cut to its CPU quota and rounded down. At least 1.
std::size_t usable_cores(const std::filesystem::path& root = "/");

// The memory that could be taken without swapping. Page cache that can be reclaimed counts as free.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

// Gives the heap's free pages back to the system, after work that needed much memory for a short time.
void trim_heap();

}  // namespace assay
