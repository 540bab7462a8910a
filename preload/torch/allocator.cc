#include "preload/torch/allocator.h"

#include <atomic>

#include "preload/modules.h"
#include "preload/pool_counters.h"

namespace libprof::torch {
namespace {

constexpr std::string_view kAllocatorLibrary = "libc10_cuda";
constexpr std::string_view kPoolFramework = "PyTorch";
constexpr std::string_view kUsageReport = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr std::string_view kRefusalReport = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";

std::atomic<void*> usage_report = nullptr;
std::atomic<void*> refusal_report = nullptr;

// A c10::Device is passed in one register: a byte for its type, and then one for its index.
uint32_t OrdinalOfDevice(uintptr_t device) { return static_cast<uint8_t>(device >> 8); }

// The allocator holds its device's lock in both. Their frames have nothing to destroy, so an
// exception of PyTorch's passes through them with no help from our C++ runtime.
void OnPoolUsage(void* block, int64_t change, size_t allocated, size_t reserved, uintptr_t device) {
  pools::Report(kPoolFramework, OrdinalOfDevice(device), {allocated, reserved});
  reinterpret_cast<decltype(&OnPoolUsage)>(usage_report.load())(block, change, allocated, reserved,
                                                                device);
}

void OnPoolRefusal(int64_t bytes, size_t allocated, size_t reserved, uintptr_t device) {
  pools::ReportRefusal(kPoolFramework, OrdinalOfDevice(device), static_cast<uint64_t>(bytes),
                       {allocated, reserved});
  reinterpret_cast<decltype(&OnPoolRefusal)>(refusal_report.load())(bytes, allocated, reserved,
                                                                    device);
}

// The allocators of other kinds of device import the same functions. A second copy of PyTorch, and
// an import that is hooked already, lead elsewhere than the first did, and are left alone.
void* ChooseAllocatorWrapper(const HookProvider::Candidate& candidate) {
  if (!FileName(candidate.module).starts_with(kAllocatorLibrary)) return nullptr;
  const bool is_usage = candidate.name == kUsageReport;
  std::atomic<void*>& known = is_usage ? usage_report : refusal_report;
  void* target = candidate.Destination();
  if (target == nullptr || (known != nullptr && known != target)) return nullptr;
  known = target;
  return is_usage ? reinterpret_cast<void*>(&OnPoolUsage) : reinterpret_cast<void*>(&OnPoolRefusal);
}

}  // namespace

const HookProvider& AllocatorHookProvider() {
  static constexpr HookProvider kHookProvider{[](const Import& import) {
                                                return import.name == kUsageReport ||
                                                       import.name == kRefusalReport;
                                              },
                                              ChooseAllocatorWrapper};
  return kHookProvider;
}

}  // namespace libprof::torch
