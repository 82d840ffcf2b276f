// A thread that reads the GPUs at a steady pace. NVML is opened, read and closed on that thread alone, so a driver that
// hangs holds up nothing else.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "telemetry/gpus.h"

namespace assay {

class GpuWatch {
 public:
  using Read = std::function<std::vector<GpuReading>()>;
  using Take = std::function<void(std::vector<GpuReading>)>;

  // Hands `take` a reading at once, and another after each `period`, with or without GPUs. An empty `read` is NVML's.
  GpuWatch(Read read, std::chrono::milliseconds period, Take take);
  GpuWatch(const GpuWatch&) = delete;
  GpuWatch& operator=(const GpuWatch&) = delete;

  // `take` is not called after this. A thread that is stuck in `read` is left behind after a moment.
  ~GpuWatch();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace assay
