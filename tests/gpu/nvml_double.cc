// Stands in for libnvidia-ml.so.1, on a host with GPUs 0 and 1 of the driver's double. What is in
// use on a GPU is 100 MiB, and all that the calling process has allocated.
//
// Faults, for GPU_DOUBLE:
//   nvml_no_driver    it does not start
//   nvml_unsupported  it has no utilisation and no power, as under MIG
//   nvml_lost         the GPU is lost at its fourth reading

#include <nvml.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "tests/gpu/double.h"

// NOLINTNEXTLINE(readability-identifier-naming): the header has named it.
struct nvmlDevice_st {
  const char* uuid;
  std::atomic<int> readings = 0;
};

namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

std::array<nvmlDevice_st, 2> devices{
    {{"GPU-0000abab-abab-abab-abab-abababababab"}, {"GPU-0001abab-abab-abab-abab-abababababab"}}};
std::atomic<bool> started = false;

nvmlReturn_t StateOf(nvmlDevice_t device, bool is_optional) {
  if (gpu_double::HasFault("nvml_lost") && device->readings > 3) return NVML_ERROR_GPU_IS_LOST;
  return is_optional && gpu_double::HasFault("nvml_unsupported") ? NVML_ERROR_NOT_SUPPORTED
                                                                 : NVML_SUCCESS;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  started = !gpu_double::HasFault("nvml_no_driver");
  return started ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = devices.size();
  return started ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  *device = &devices.at(index);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  if (!started) return NVML_ERROR_UNINITIALIZED;
  for (nvmlDevice_st& known : devices) {
    *device = &known;
    if (std::strcmp(uuid, known.uuid) == 0) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  std::snprintf(uuid, length, "%s", device->uuid);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  ++device->readings;
  memory->reserved = 64 * kMiB;
  memory->total = 4096 * kMiB + memory->reserved;
  memory->used = 100 * kMiB + gpu_double::AllocatedBytes();
  memory->free = memory->total - memory->reserved - memory->used;
  return StateOf(device, false);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilisation) {
  *utilisation = {.gpu = 75, .memory = 10};
  return StateOf(device, true);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  *milliwatts = 250'000;
  return StateOf(device, true);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
