// libnvidia-ml.so.1 for tests. It defines functions of NVIDIA's own header, so the compiler checks their signatures.
// Each call reads the folder $NVML_STAND_IN afresh, which nvml_stand_in.py writes:
//
//   init_error          what initialising returns, if it is to fail
//   INDEX/error         what every call for that GPU returns, if they are to fail
//   INDEX/name          its name
//   INDEX/READING       the numbers of one reading, in NVML's units; without the file it is not supported
//
// With ASSAY_OLD_DRIVER it has only the functions of an old driver, and without it only those that replaced them.
#include <nvml.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

struct nvmlDevice_st {
  std::filesystem::path folder;
};

namespace {

std::atomic<int> users = 0;
std::array<nvmlDevice_st, 8> devices;

std::filesystem::path root() {
  const char* const folder = std::getenv("NVML_STAND_IN");
  return folder ? folder : "";
}

nvmlReturn_t error_in(const std::filesystem::path& file) {
  int code = NVML_SUCCESS;
  std::ifstream(file) >> code;
  return static_cast<nvmlReturn_t>(code);
}

nvmlReturn_t state_of(nvmlDevice_t device) {
  return users > 0 ? error_in(device->folder / "error") : NVML_ERROR_UNINITIALIZED;
}

template <typename... Numbers>
nvmlReturn_t read(nvmlDevice_t device, const char* reading, Numbers&... numbers) {
  if (const nvmlReturn_t state = state_of(device); state != NVML_SUCCESS) return state;
  std::ifstream file(device->folder / reading);
  return (file >> ... >> numbers) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  const nvmlReturn_t result = root().empty() ? NVML_ERROR_DRIVER_NOT_LOADED : error_in(root() / "init_error");
  if (result == NVML_SUCCESS) ++users;
  return result;
}

nvmlReturn_t nvmlShutdown() {
  if (users-- == 0) std::abort();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  for (*count = 0; exists(root() / std::to_string(*count));) ++*count;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (index >= devices.size()) return NVML_ERROR_INVALID_ARGUMENT;
  devices[index].folder = root() / std::to_string(index);
  const nvmlReturn_t state = state_of(&devices[index]);
  if (state == NVML_SUCCESS) *device = &devices[index];
  return state;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  if (const nvmlReturn_t state = state_of(device); state != NVML_SUCCESS) return state;
  std::string text;
  if (!std::getline(std::ifstream(device->folder / "name"), text, '\0')) return NVML_ERROR_UNKNOWN;
  if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  name[text.copy(name, length)] = '\0';
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  return read(device, "percent", utilization->gpu, utilization->memory);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* power) {
  return read(device, "milliwatts", *power);
}

#ifdef ASSAY_OLD_DRIVER

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  unsigned long long reserved = 0;
  const nvmlReturn_t result = read(device, "memory", memory->used, reserved, memory->total);
  memory->used += reserved;
  memory->free = memory->total - memory->used;
  return result;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned* degrees) {
  return sensor == NVML_TEMPERATURE_GPU ? read(device, "celsius", *degrees) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return read(device, "reasons", *reasons);
}

#else

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  const nvmlReturn_t result = read(device, "memory", memory->used, memory->reserved, memory->total);
  memory->free = memory->total - memory->used - memory->reserved;
  return result;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t* temperature) {
  if (temperature->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (temperature->sensorType != NVML_TEMPERATURE_GPU) return NVML_ERROR_INVALID_ARGUMENT;
  return read(device, "celsius", temperature->temperature);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return read(device, "reasons", *reasons);
}

#endif
