#include "preload/pool_counters.h"

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/process.h"

namespace libprof::pools {
namespace {

Pool* FindPool(Monitor* monitor, std::string_view framework, uint32_t device) {
  if (monitor == nullptr) return nullptr;
  Pool* pool = monitor->pools().Find(framework, device);
  if (static std::atomic<bool> warned = false; pool == nullptr && !warned.exchange(true)) {
    const IoGuard io_guard;
    log::WarnOnce("a process has over 64 pools of GPU memory; the later ones are not recorded");
  }
  return pool;
}

}  // namespace

void Report(std::string_view framework, uint32_t device, const PoolCounters& counters) noexcept {
  if (Pool* pool = FindPool(process::OwnMonitor(), framework, device)) pool->Set(counters);
}

void ReportRefusal(std::string_view framework, uint32_t device, uint64_t bytes,
                   const PoolCounters& counters) noexcept {
  // The process may die of it before the next reading. One that has survived so many will not.
  constexpr uint32_t kWrittenAtOnce = 64;
  Monitor* monitor = process::OwnMonitor();
  Pool* pool = FindPool(monitor, framework, device);
  if (pool != nullptr && pool->Refuse(bytes, counters) <= kWrittenAtOnce) monitor->WritePools();
}

}  // namespace libprof::pools
