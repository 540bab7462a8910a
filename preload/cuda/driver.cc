#include "preload/cuda/driver.h"

#include "collector/guards.h"
#include "preload/cuda/driver_abi.h"
#include "preload/gpu.h"
#include "preload/modules.h"
#include "preload/process.h"

namespace libprof::cuda {
namespace {

// Set before is_running. Each returns 0 for success.
struct {
  int (*version)(int* version);
  int (*device)(int* device, int ordinal);
  int (*uuid)(char* uuid, int device);
  int (*name)(char* name, int room, int device);
  int (*attribute)(int* value, int attribute, int device);
  int (*pointer_attributes)(unsigned count, int* attributes, void** values, const void* pointer);
  int (*capture)(void* stream, int* status, uint64_t* id, void* graph, void* nodes, size_t* count);
  uint32_t generation;
} driver;

// This form, unlike cuPointerGetAttribute, takes memory that CUDA does not know for no error.
bool IsDevicePointer(const void* pointer) {
  int attribute = abi::kPointerMemoryType;
  unsigned type = 0;
  void* value = &type;
  return pointer != nullptr && driver.pointer_attributes(1, &attribute, &value, pointer) == 0 &&
         type == abi::kDeviceMemory;
}

}  // namespace

std::optional<int> BindDriver() noexcept {
  void* library = OpenLoaded("libcuda.so.1");
  int version = 0;
  // The second form of the UUID tells MIG instances apart.
  if (library == nullptr || !BindSymbol(library, "cuDriverGetVersion", driver.version) ||
      !BindSymbol(library, "cuDeviceGet", driver.device) ||
      !BindSymbol(library, "cuDeviceGetUuid_v2", driver.uuid) ||
      !BindSymbol(library, "cuDeviceGetName", driver.name) ||
      !BindSymbol(library, "cuDeviceGetAttribute", driver.attribute) ||
      !BindSymbol(library, "cuPointerGetAttributes", driver.pointer_attributes) ||
      driver.version(&version) != 0) {
    return std::nullopt;
  }
  BindSymbol(library, "cuStreamGetCaptureInfo_v2", driver.capture);
  driver.generation = process::generation;
  is_running = true;
  return version / 1000;
}

DeviceInfo DescribeDevice(uint32_t ordinal) {
  DeviceInfo info{.ordinal = ordinal};
  int device = 0;
  if (driver.device(&device, static_cast<int>(ordinal)) != 0) return info;
  std::array<char, 16> uuid{};
  if (driver.uuid(uuid.data(), device) == 0) info.uuid.assign(uuid.data(), uuid.size());
  std::array<char, 256> name{};
  if (driver.name(name.data(), name.size() - 1, device) == 0) info.name = name.data();
  const auto limit = [&](abi::DeviceAttribute attribute) {
    int value = 0;
    return driver.attribute(&value, attribute, device) == 0 ? static_cast<uint32_t>(value) : 0;
  };
  info.threads_per_processor = limit(abi::kThreadsPerProcessor);
  info.blocks_per_processor = limit(abi::kBlocksPerProcessor);
  info.registers_per_processor = limit(abi::kRegistersPerProcessor);
  info.shared_bytes_per_processor = limit(abi::kSharedBytesPerProcessor);
  info.reserved_shared_bytes = limit(abi::kReservedSharedBytes);
  info.processors = limit(abi::kProcessors);
  info.clock_khz = limit(abi::kClockKhz);
  info.capability_major = limit(abi::kCapabilityMajor);
  info.capability_minor = limit(abi::kCapabilityMinor);
  // Data moves on both edges of the clock.
  info.memory_bytes_per_s =
      uint64_t{2000} * limit(abi::kMemoryClockKhz) * limit(abi::kMemoryBusBits) / 8;
  return info;
}

std::optional<uint64_t> CaptureOf(void* stream) noexcept {
  int status = 0;
  uint64_t id = 0;
  const bool known = is_running && driver.capture != nullptr &&
                     driver.capture(stream, &status, &id, nullptr, nullptr, nullptr) == 0;
  return known && status != 0 ? std::optional(id) : std::nullopt;
}

bool IsOnDevice(const void* buffer, const void* other) noexcept {
  const ErrnoGuard errno_guard;
  return driver.generation == process::generation &&
         (IsDevicePointer(buffer) || IsDevicePointer(other));
}

}  // namespace libprof::cuda
