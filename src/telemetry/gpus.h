// Readings of NVIDIA GPUs, through NVML. A reading that a GPU does not support is absent, and never 0.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace assay {

struct ThrottleReason {
  std::string name;  // Such as "sw_power_cap".
  bool active = false;
};

struct GpuReading {
  unsigned index = 0;
  std::string name;
  std::optional<double> utilization;  // From 0 to 1.
  std::optional<std::uint64_t> memory_used_bytes;
  std::optional<std::uint64_t> memory_total_bytes;
  std::optional<double> temperature_celsius;
  std::optional<double> power_watts;
  std::vector<ThrottleReason> throttle_reasons;  // Every reason that is known, or none if they cannot be read.
};

// One thread at a time may use it. Its calls may take long, so they stay off the way of requests.
class Gpus {
 public:
  // Opens libnvidia-ml.so.1. With no driver there are no GPUs, and no error.
  Gpus();
  ~Gpus();

  // Leaves out a GPU that has dropped off the bus.
  std::vector<GpuReading> read();

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

}  // namespace assay
