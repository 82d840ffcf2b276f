// Where a model runs, and how much it may hold there.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "backend/backends.h"
#include "cli/commands.h"
#include "cli/memory_plan.h"
#include "program/backend.h"

namespace assay {

// What --device and --isa allow, and the machine has.
struct Devices {
  std::optional<Gpu> gpu;
  std::string cpu_reason;  // Why there is no GPU.
};

// Throws `InputError` when a GPU is demanded and none can be used.
Devices find_devices(const ModelOptions& options);

// Throws `InputError` unless the cache can hold the model's heads: the blocks of a quantised one may not span two.
void check_kv_type(const std::string& name, const Program& program, DataType kv_type);

struct Placement {
  DeviceKind device;
  std::string device_reason;
  Capacity capacity;
  PoolPlan pool;
  std::uint64_t weight_bytes;
  std::optional<std::string> notice;
  Room room;  // Before the weights load.
};

// Sizes the pools, for the model and for any that drafts for it. `weight_bytes` are those of both.
void plan_pools(Placement& placement, const Program& program, const Program* draft, std::uint64_t weight_bytes,
                const ModelOptions& options);

// Takes the GPU if --device allows it and the model fits it, unless it would leave only a short context that the CPU
// can better. `add_draft` plans the pools again, or throws `InputError`. So does this, when the device that is left
// cannot run the model.
Placement place(const std::string& name, const Program& program, std::span<const Alternative> alternatives,
                const Devices& devices, const ModelOptions& options,
                const std::function<void(Placement&)>& add_draft = {});

// What --device says, or the CPU for --isa.
std::optional<DeviceKind> allowed_device(const ModelOptions& options);

// For a model that is known only by its size: the most room that any allowed device has.
Room largest_room(std::optional<DeviceKind> device);

}  // namespace assay
