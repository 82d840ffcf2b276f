// Where a model runs, and how much it may hold there.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "cli/commands.h"
#include "cli/memory_plan.h"
#include "program/backend.h"

namespace assay {

struct Placement {
  DeviceKind device;
  std::string device_reason;
  Capacity capacity;
  PoolPlan pool;
  std::uint64_t weight_bytes;
  std::optional<std::string> notice;
};

// Takes the GPU if the model fits it and --device allows it, else the CPU. Throws `InputError` when the device that is
// left cannot run the model.
Placement place(const std::string& name, const Program& program, std::span<const Alternative> alternatives,
                const ModelOptions& options);

// For a model that is known only by its size: the most room that any allowed device has.
Room largest_room(std::optional<DeviceKind> device);

}  // namespace assay
