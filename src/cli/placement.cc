#include "cli/placement.h"

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"

namespace assay {
namespace {

// The host's pool is touched only as it is used, beside other programs. A GPU's is taken at once, and is there for
// this.
Room host_room() { return {available_memory(), "memory", 50}; }
Room gpu_room(std::uint64_t bytes) { return {bytes, "GPU memory", 90}; }

Capacity capacity_for(const Program& program, const ModelOptions& options, std::size_t chunk, std::size_t logit_rows) {
  if (program.bidirectional()) {
    // A step holds whole inputs, as many as fit.
    const std::size_t context = std::min(options.context.value_or(SIZE_MAX), program.trained_context);
    const std::size_t rows = std::max(options.batch_tokens.value_or(chunk), context);
    return {options.kv_type, 0, rows, 1, rows};
  }
  // Every stream has a row beside the chunk of prefill.
  const std::size_t rows = options.batch_tokens.value_or(chunk) + options.lanes;
  return {options.kv_type, 0, rows, std::min(logit_rows, rows), options.lanes};
}

// Fewer tokens than many a chat or tool call needs.
constexpr std::size_t kShortContext = 4096;

// The cause, without the mend.
std::string cause_of(const InputError& error) {
  const std::string_view sentence = error.what();
  return std::string(sentence.substr(0, sentence.rfind(';')));
}

Devices devices_for(std::optional<DeviceKind> wanted) {
  if (wanted == DeviceKind::cpu) return {std::nullopt, "--device"};
  try {
    return {find_gpu(), ""};
  } catch (const InputError& error) {
    if (wanted == DeviceKind::cuda) throw;
    return {std::nullopt, cause_of(error)};
  }
}

}  // namespace

void check_kv_type(const std::string& name, const Program& program, DataType kv_type) {
  for (const Op& op : program.ops) {
    const auto* attention = std::get_if<Attention>(&op);
    if (attention == nullptr || attention->head_width % info(kv_type).block_values == 0) continue;
    throw InputError(
        "--kv-type {} needs heads whose width is a multiple of {}, and those of {} are {} wide; use --kv-type f16.",
        info(kv_type).name, info(kv_type).block_values, name, attention->head_width);
  }
}

void plan_pools(Placement& placement, const Program& program, const Program* draft, std::uint64_t weight_bytes,
                const ModelOptions& options) {
  Capacity& capacity = placement.capacity;
  ModelSizes sizes{weight_bytes, program.kv_bytes_per_token(options.kv_type), program.trained_context,
                   program.bidirectional() ? capacity.rows : 0, program.state_bytes()};
  if (draft != nullptr) {
    sizes.kv_bytes_per_token += draft->kv_bytes_per_token(options.kv_type);
    sizes.state_bytes += draft->state_bytes();
  }
  if (options.scheduled) {
    sizes.window = program.widest_window();
    sizes.windowed_bytes_per_token = program.windowed_bytes_per_token(options.kv_type);
    sizes.batch_rows = capacity.rows;
  }
  const PoolPlan& pool = placement.pool = plan_pool(sizes, options, placement.room);
  capacity.pages = pool.pages;
  capacity.window = pool.window_pages > 0 ? sizes.window : 0;
  capacity.window_pages = pool.window_pages;
  capacity.states = program.state_bytes() > 0 ? options.lanes + pool.snapshots : 0;
}

Devices find_devices(const ModelOptions& options) {
  if (!options.isa.empty()) {
    if (options.device != DeviceKind::cuda) return {std::nullopt, "--isa"};
    throw InputError("--isa chooses the CPU's instructions; drop it or --device cuda.");
  }
  return devices_for(options.device);
}

Placement place(const std::string& name, const Program& program, std::span<const Alternative> alternatives,
                const Devices& devices, const ModelOptions& options, const std::function<void(Placement&)>& add_draft) {
  check_kv_type(name, program, options.kv_type);
  const auto fit = [&](Placement placement, const Room& room) {
    check_weights_fit(name, placement.weight_bytes, alternatives, room);
    placement.room = room;
    plan_pools(placement, program, nullptr, placement.weight_bytes, options);
    if (add_draft) add_draft(placement);
    return placement;
  };
  const auto fit_cpu = [&](const std::string& reason) {
    return fit({DeviceKind::cpu, reason, capacity_for(program, options, 512, 24), {}, program.weight_bytes()},
               host_room());
  };
  if (!devices.gpu) return fit_cpu(devices.cpu_reason);

  const bool demanded = options.device == DeviceKind::cuda;
  std::optional<Placement> on_gpu;
  try {
    const Capacity capacity = capacity_for(program, options, 2048, 64);
    const GpuNeeds needs = gpu_needs(program, capacity);
    const std::uint64_t free_bytes = devices.gpu->free_bytes;
    on_gpu = fit({DeviceKind::cuda,
                  demanded ? "--device" : "the model fits the GPU",
                  capacity,
                  {},
                  needs.weight_bytes,
                  needs.notice},
                 gpu_room(free_bytes - std::min(free_bytes, needs.working_bytes)));
  } catch (const InputError& error) {
    if (demanded) throw;
    return fit_cpu(cause_of(error));
  }
  const std::size_t context = on_gpu->pool.context;
  if (demanded || context >= std::min(kShortContext, options.context.value_or(program.trained_context))) return *on_gpu;
  try {
    const Placement on_cpu = fit_cpu(fmt::format("the GPU has room for a context of only {} tokens", context));
    return on_cpu.pool.context > context ? on_cpu : *on_gpu;
  } catch (const InputError&) {
    return *on_gpu;
  }
}

std::optional<DeviceKind> allowed_device(const ModelOptions& options) {
  return options.isa.empty() ? options.device : DeviceKind::cpu;
}

Room largest_room(std::optional<DeviceKind> device) {
  const Room host = host_room();
  const Devices devices = devices_for(device);
  if (!devices.gpu) return host;
  const Room gpu = gpu_room(devices.gpu->free_bytes);
  return device == DeviceKind::cuda || gpu.bytes > host.bytes ? gpu : host;
}

}  // namespace assay
