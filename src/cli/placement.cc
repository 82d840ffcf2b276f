#include "cli/placement.h"

#include <algorithm>

#include "backend/backends.h"
#include "base/error.h"
#include "base/machine.h"

namespace assay {
namespace {

// Not `automatic`, since the CUDA back end has run only under emulation.
constexpr DeviceKind kDefaultDevice = DeviceKind::cpu;

// The host's pool is touched only as it is used, beside other programs. A GPU's is taken at once, and is there for
// this.
Room host_room() { return {available_memory(), "memory", 50}; }
Room gpu_room(std::uint64_t bytes) { return {bytes, "GPU memory", 90}; }

Capacity capacity_for(const ModelOptions& options, std::size_t chunk, std::size_t logit_rows) {
  // Every stream has a row beside the chunk of prefill.
  return {options.kv_type, 0, options.batch_tokens.value_or(chunk) + options.lanes, std::min(logit_rows, options.lanes),
          options.lanes};
}

Placement fit(Placement placement, const std::string& name, const Program& program,
              std::span<const Alternative> alternatives, const ModelOptions& options, const Room& room) {
  check_weights_fit(name, placement.weight_bytes, alternatives, room);
  placement.pool = plan_pool(
      {placement.weight_bytes, program.kv_bytes_per_token(options.kv_type), program.trained_context}, options, room);
  placement.capacity.pages = placement.pool.pages;
  return placement;
}

}  // namespace

Placement place(const std::string& name, const Program& program, std::span<const Alternative> alternatives,
                const ModelOptions& options) {
  if (options.device == DeviceKind::cuda && !options.isa.empty()) {
    throw InputError("--isa chooses the CPU's instructions; drop it or --device cuda.");
  }
  const DeviceKind wanted = options.device.value_or(kDefaultDevice);
  std::string reason = !options.isa.empty() ? "--isa" : options.device ? "--device" : "the default";
  if (wanted != DeviceKind::cpu && options.isa.empty()) {
    try {
      const Gpu gpu = find_gpu();
      const Capacity capacity = capacity_for(options, 2048, 64);
      const GpuNeeds needs = gpu_needs(program, capacity);
      const Placement on_gpu{DeviceKind::cuda,   wanted == DeviceKind::cuda ? "--device" : "the model fits the GPU",
                             capacity,           {},
                             needs.weight_bytes, needs.notice};
      return fit(on_gpu, name, program, alternatives, options,
                 gpu_room(gpu.free_bytes - std::min(gpu.free_bytes, needs.working_bytes)));
    } catch (const InputError& error) {
      if (wanted == DeviceKind::cuda) throw;
      reason = error.what();
      reason.resize(std::min(reason.size(), reason.rfind(';')));  // The cause, without the mend.
    }
  }
  return fit({DeviceKind::cpu, reason, capacity_for(options, 512, 16), {}, program.weight_bytes()}, name, program,
             alternatives, options, host_room());
}

Room largest_room(std::optional<DeviceKind> device) {
  const Room host = host_room();
  if (device.value_or(kDefaultDevice) == DeviceKind::cpu) return host;
  try {
    const Room gpu = gpu_room(find_gpu().free_bytes);
    return device == DeviceKind::cuda || gpu.bytes > host.bytes ? gpu : host;
  } catch (const InputError&) {
    if (device == DeviceKind::cuda) throw;
    return host;
  }
}

}  // namespace assay
