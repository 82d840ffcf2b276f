#include "telemetry/gpus.h"

#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <array>
#include <utility>

namespace assay {
namespace {

// Named as nvidia-smi names them. NVML also counts being idle, which holds no work back.
constexpr std::array<std::pair<unsigned long long, const char*>, 8> kThrottleReasons{{
    {nvmlClocksEventReasonApplicationsClocksSetting, "applications_clocks_setting"},
    {nvmlClocksEventReasonSwPowerCap, "sw_power_cap"},
    {nvmlClocksThrottleReasonHwSlowdown, "hw_slowdown"},
    {nvmlClocksEventReasonSyncBoost, "sync_boost"},
    {nvmlClocksEventReasonSwThermalSlowdown, "sw_thermal_slowdown"},
    {nvmlClocksThrottleReasonHwThermalSlowdown, "hw_thermal_slowdown"},
    {nvmlClocksThrottleReasonHwPowerBrakeSlowdown, "hw_power_brake_slowdown"},
    {nvmlClocksEventReasonDisplayClockSetting, "display_clock_setting"},
}};

// A function of the driver's library. One that the driver is too old to have fails like any other call.
template <typename Signature>
class Function {
 public:
  Function(void* library, const char* name) : address_(reinterpret_cast<Signature*>(dlsym(library, name))) {}

  template <typename... Arguments>
  nvmlReturn_t operator()(Arguments... arguments) const {
    return address_ ? address_(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

 private:
  Signature* address_;
};

struct Nvml {
  void* library;

  Function<decltype(nvmlInit_v2)> init{library, "nvmlInit_v2"};
  Function<decltype(nvmlShutdown)> shutdown{library, "nvmlShutdown"};
  Function<decltype(nvmlDeviceGetCount_v2)> count{library, "nvmlDeviceGetCount_v2"};
  Function<decltype(nvmlDeviceGetHandleByIndex_v2)> handle{library, "nvmlDeviceGetHandleByIndex_v2"};
  Function<decltype(nvmlDeviceGetName)> name{library, "nvmlDeviceGetName"};
  Function<decltype(nvmlDeviceGetUtilizationRates)> utilization{library, "nvmlDeviceGetUtilizationRates"};
  Function<decltype(nvmlDeviceGetMemoryInfo_v2)> memory{library, "nvmlDeviceGetMemoryInfo_v2"};
  Function<decltype(nvmlDeviceGetTemperatureV)> temperature{library, "nvmlDeviceGetTemperatureV"};
  Function<decltype(nvmlDeviceGetPowerUsage)> milliwatts{library, "nvmlDeviceGetPowerUsage"};
  Function<decltype(nvmlDeviceGetCurrentClocksEventReasons)> reasons{library, "nvmlDeviceGetCurrentClocksEventReasons"};

  // What older drivers have instead. The header deprecates the last two, so their types cannot be taken from it.
  Function<decltype(nvmlDeviceGetMemoryInfo)> old_memory{library, "nvmlDeviceGetMemoryInfo"};
  Function<nvmlReturn_t(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned*)> old_temperature{library,
                                                                                            "nvmlDeviceGetTemperature"};
  decltype(reasons) old_reasons{library, "nvmlDeviceGetCurrentClocksThrottleReasons"};
};

struct Device {
  unsigned index;
  nvmlDevice_t handle;
  std::string name;
};

// A name is a product's, in ASCII. Other bytes would not be text, and one bad label fails a whole scrape.
std::string name_of(const Nvml& nvml, nvmlDevice_t device) {
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE + 1> buffer{};
  if (nvml.name(device, buffer.data(), NVML_DEVICE_NAME_V2_BUFFER_SIZE) != NVML_SUCCESS) return "unknown";
  std::string name = buffer.data();
  std::ranges::replace_if(name, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return name;
}

// None if the GPU is lost.
std::optional<GpuReading> read_device(const Nvml& nvml, const Device& device) {
  bool lost = false;
  const auto ask = [&](const auto& function, auto... arguments) {
    if (lost) return false;
    const nvmlReturn_t result = function(device.handle, arguments...);
    lost = result == NVML_ERROR_GPU_IS_LOST;
    return result == NVML_SUCCESS;
  };

  GpuReading gpu{device.index, device.name};
  if (nvmlUtilization_t percent{}; ask(nvml.utilization, &percent)) gpu.utilization = percent.gpu / 100.0;

  // The older call counts the driver's own reserve as used.
  if (nvmlMemory_v2_t memory{.version = nvmlMemory_v2}; ask(nvml.memory, &memory)) {
    gpu.memory_used_bytes = memory.used;
    gpu.memory_total_bytes = memory.total;
  } else if (nvmlMemory_t old{}; ask(nvml.old_memory, &old)) {
    gpu.memory_used_bytes = old.used;
    gpu.memory_total_bytes = old.total;
  }

  if (nvmlTemperature_t sensor{nvmlTemperature_v1, NVML_TEMPERATURE_GPU}; ask(nvml.temperature, &sensor)) {
    gpu.temperature_celsius = sensor.temperature;
  } else if (unsigned degrees = 0; ask(nvml.old_temperature, NVML_TEMPERATURE_GPU, &degrees)) {
    gpu.temperature_celsius = degrees;
  }

  if (unsigned milliwatts = 0; ask(nvml.milliwatts, &milliwatts)) gpu.power_watts = milliwatts / 1000.0;

  if (unsigned long long active = 0; ask(nvml.reasons, &active) || ask(nvml.old_reasons, &active)) {
    for (const auto& [bit, name] : kThrottleReasons) gpu.throttle_reasons.push_back({name, (active & bit) != 0});
  }
  if (lost) return std::nullopt;
  return gpu;
}

}  // namespace

struct Gpus::Library {
  Nvml nvml;
  std::vector<Device> devices;  // Found once, so that an index means the same GPU after another has dropped off.
};

Gpus::Gpus() {
  // It is never closed: unloading a driver's library gains nothing, and is safe only if that left no thread behind.
  void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (!library) return;
  const Nvml nvml{library};
  if (nvml.init() != NVML_SUCCESS) return;
  library_ = std::make_unique<Library>(Library{nvml});

  unsigned count = 0;
  if (nvml.count(&count) != NVML_SUCCESS) return;
  for (unsigned index = 0; index < count; ++index) {
    // The count includes the GPUs that this process may not use.
    if (nvmlDevice_t handle{}; nvml.handle(index, &handle) == NVML_SUCCESS) {
      library_->devices.push_back({index, handle, name_of(nvml, handle)});
    }
  }
}

Gpus::~Gpus() {
  if (library_) library_->nvml.shutdown();
}

std::vector<GpuReading> Gpus::read() {
  std::vector<GpuReading> readings;
  if (!library_) return readings;
  for (const Device& device : library_->devices) {
    if (auto reading = read_device(library_->nvml, device)) readings.push_back(std::move(*reading));
  }
  return readings;
}

}  // namespace assay
