#include "preload/cuda/gpu_monitor.h"

#include <dlfcn.h>

#include <charconv>
#include <set>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/log.h"
#include "collector/own_thread.h"
#include "preload/cuda/nvml_abi.h"
#include "preload/modules.h"
#include "preload/process.h"

namespace libprof::cuda {
namespace {

using Uuid = decltype(GpuReading::uuid);

// How often a process looks whether the one that reads its GPU is still there.
constexpr uint64_t kClaimPeriodNs = 2 * kNsPerSecond;

// From GPU-1a2b3c4d-...
std::optional<Uuid> ParseUuid(std::string text) {
  std::erase(text, '-');
  Uuid uuid{};
  if (text.size() != 3 + 2 * uuid.size()) return std::nullopt;
  for (size_t at = 0; at < uuid.size(); ++at) {
    uint8_t byte = 0;
    std::from_chars(&text[3 + 2 * at], &text[5 + 2 * at], byte, 16);
    uuid[at] = static_cast<char>(byte);
  }
  return uuid;
}

// Never unloaded or shut down, since the program may use it too.
class Nvml {
 public:
  using Device = void*;

  Nvml() {
    void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) {
      dlerror();  // Or the program would find our message.
      error_ = GpuReading::kNoLibrary;
    } else if (!BindSymbol(library, "nvmlInit_v2", start_) ||
               !BindSymbol(library, "nvmlDeviceGetCount_v2", count_) ||
               !BindSymbol(library, "nvmlDeviceGetHandleByIndex_v2", by_index_) ||
               !BindSymbol(library, "nvmlDeviceGetHandleByUUID", by_uuid_) ||
               !BindSymbol(library, "nvmlDeviceGetUUID", uuid_) ||
               !BindSymbol(library, "nvmlDeviceGetMemoryInfo_v2", memory_) ||
               !BindSymbol(library, "nvmlDeviceGetUtilizationRates", utilisation_) ||
               !BindSymbol(library, "nvmlDeviceGetPowerUsage", power_)) {
      error_ = GpuReading::kNoFunction;
    }
  }

  std::vector<Uuid> List() {
    std::vector<Uuid> uuids;
    unsigned count = 0;
    if (Start() != 0 || count_(&count) != 0) return uuids;
    for (unsigned index = 0; index < count; ++index) {
      Device device = nullptr;
      std::array<char, abi::kNvmlUuidBytes> text{};
      if (by_index_(index, &device) != 0 || uuid_(device, text.data(), text.size() - 1) != 0)
        continue;
      if (const std::optional<Uuid> uuid = ParseUuid(text.data())) uuids.push_back(*uuid);
    }
    return uuids;
  }

  // Leaves `device` null if it cannot be found.
  GpuReading Read(const Uuid& uuid, Device& device) {
    GpuReading reading{.monotonic_ns = Clock::MonotonicNs(), .uuid = uuid};
    if (const int error = device == nullptr ? Find(uuid, device) : 0) {
      device = nullptr;
      reading.memory_error = reading.busy_error = reading.power_error =
          static_cast<uint16_t>(error);
      return reading;
    }
    abi::NvmlMemory memory;
    abi::NvmlUtilisation utilisation;
    reading.memory_error = static_cast<uint16_t>(memory_(device, &memory));
    reading.busy_error = static_cast<uint16_t>(utilisation_(device, &utilisation));
    reading.power_error = static_cast<uint16_t>(power_(device, &reading.milliwatts));
    // The driver's reserve can never be had.
    reading.total = memory.used + memory.free;
    reading.used = memory.used;
    reading.busy_percent = utilisation.gpu;
    return reading;
  }

 private:
  int Start() {
    if (!error_) error_ = start_();
    return *error_;
  }

  int Find(const Uuid& uuid, Device& device) {
    if (const int error = Start()) return error;
    std::string name = UuidText({uuid.data(), uuid.size()});
    const int error = by_uuid_(name.c_str(), &device);
    return error == abi::kNvmlNotFound ? by_uuid_(name.replace(0, 3, "MIG").c_str(), &device)
                                       : error;
  }

  std::optional<int> error_;  // Nothing until it has been started.
  int (*start_)() = nullptr;
  int (*count_)(unsigned* count) = nullptr;
  int (*by_index_)(unsigned index, Device* device) = nullptr;
  int (*by_uuid_)(const char* uuid, Device* device) = nullptr;
  int (*uuid_)(Device device, char* text, unsigned room) = nullptr;
  int (*memory_)(Device device, abi::NvmlMemory* memory) = nullptr;
  int (*utilisation_)(Device device, abi::NvmlUtilisation* utilisation) = nullptr;
  int (*power_)(Device device, unsigned* milliwatts) = nullptr;
};

// It is never destroyed.
class GpuMonitor {
 public:
  explicit GpuMonitor(Monitor& monitor) : monitor_(monitor) {}

  void Want(const Uuid& uuid) {
    const std::lock_guard lock(wanted_mutex_);
    wanted_.insert(uuid);
  }
  void WantAll() { wants_all_ = true; }

  void Serve() noexcept {
    try {
      while (Poll()) SleepOwnThread(std::chrono::nanoseconds(monitor_.interval_ns()));
    } catch (const std::exception&) {
      log::WarnOnce("out of memory: the GPUs are no longer monitored");
    }
  }

  // So that no call is under way while NVML's own destructors run.
  void Stop() {
    if (generation_ != process::generation) return;
    const IoGuard io_guard;
    stopped_ = true;
    LockUnlessStuck(nvml_mutex_);
  }

 private:
  struct Gpu {
    Nvml::Device device = nullptr;
    bool is_ours = false;
    bool is_gone = false;
    uint64_t claim_ns = 0;
  };

  bool Poll() {
    const std::lock_guard lock(nvml_mutex_);
    if (stopped_) return false;
    if (wants_all_.exchange(false)) {
      for (const Uuid& uuid : nvml_.List()) Want(uuid);
    }
    {
      const std::lock_guard wanted_lock(wanted_mutex_);
      for (const Uuid& uuid : wanted_) gpus_.try_emplace(uuid);
    }
    for (auto& [uuid, gpu] : gpus_) {
      if (const uint64_t now_ns = Clock::MonotonicNs(); !gpu.is_ours && now_ns >= gpu.claim_ns) {
        gpu.claim_ns = now_ns + kClaimPeriodNs;
        gpu.is_ours = monitor_.ClaimGpu(UuidText({uuid.data(), uuid.size()}));
      }
      if (!gpu.is_ours || gpu.is_gone) continue;
      const GpuReading reading = nvml_.Read(uuid, gpu.device);
      gpu.is_gone = gpu.device == nullptr || reading.memory_error == GpuReading::kLost;
      monitor_.Add(reading);
    }
    return true;
  }

  Monitor& monitor_;
  const uint32_t generation_ = process::generation;
  std::atomic<bool> wants_all_ = false;
  std::atomic<bool> stopped_ = false;
  std::mutex wanted_mutex_;
  std::set<Uuid> wanted_;
  std::mutex nvml_mutex_;  // Guards all below.
  Nvml nvml_;
  std::map<Uuid, Gpu> gpus_;
};

std::atomic<GpuMonitor*> gpu_monitor = nullptr;

}  // namespace

void StartGpuMonitor() {
  Monitor* monitor = process::OwnMonitor();
  if (monitor == nullptr) return;
  gpu_monitor = new GpuMonitor(*monitor);
  if (!StartOwnThread("libprof-nvml", [] { gpu_monitor.load()->Serve(); })) return;
  std::ignore = std::atexit([] { gpu_monitor.load()->Stop(); });
}

void MonitorGpus(std::span<const DeviceInfo> devices) {
  GpuMonitor* running = gpu_monitor;
  for (const DeviceInfo& device : devices) {
    Uuid uuid{};
    if (running != nullptr && device.uuid.copy(uuid.data(), uuid.size()) == uuid.size())
      running->Want(uuid);
  }
}

void MonitorAllGpus() {
  if (GpuMonitor* running = gpu_monitor) running->WantAll();
}

}  // namespace libprof::cuda
