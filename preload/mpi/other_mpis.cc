#include "preload/mpi/other_mpis.h"

#include <tsl/robin_map.h>

#include <array>
#include <mutex>

#include "collector/guards.h"
#include "preload/imports.h"
#include "preload/modules.h"
#include "preload/mpi/abi.h"
#include "preload/mpi/hooks.h"
#include "preload/mpi/symbols.h"
#include "preload/process.h"
#include "proto/scatter.h"

namespace libprof::mpi {
namespace {

// What a return address says of the calls that come with it.
struct Caller {
  // False if its module does not import the name. It then called through a pointer, or called a
  // function that jumped to us.
  bool is_known = false;
  void* detour = nullptr;
};

using CallerKey = std::pair<uintptr_t, const char*>;
struct CallerHash {
  size_t operator()(const CallerKey& key) const noexcept { return Scatter()(key.first); }
};

// Sites that are known to call the traced library.
std::array<std::atomic<const void*>, 1024> traced_sites;
// Guarded by process::TableMutex. Never destroyed: programs call MPI during exit.
tsl::robin_map<CallerKey, Caller, CallerHash>* callers = nullptr;
std::atomic<bool> callers_are_stale = false;
std::atomic<bool> detoured = false;

Caller Identify(const void* site, const char* name) {
  const std::optional<dl_phdr_info> module = ModuleHolding(site);
  if (!module) return {};
  if (Holds(*module, &detoured)) return {.is_known = true};
  if (!ImportsName(*module, name)) return {};
  void* reached = FindNextFrom(site, name);
  return {true, reached != nullptr && !IsOfTracedMpi(reached) ? reached : nullptr};
}

Caller Recall(const void* site, const char* name) {
  const CallerKey key(reinterpret_cast<uintptr_t>(site), name);
  {
    const std::lock_guard lock(process::TableMutex());
    if (callers == nullptr) callers = new std::remove_pointer_t<decltype(callers)>;
    if (callers_are_stale.exchange(false)) callers->clear();
    if (const auto known = callers->find(key); known != callers->end()) return known->second;
  }
  const Caller caller = Identify(site, name);
  const std::lock_guard lock(process::TableMutex());
  return (*callers)[key] = caller;
}

void NoteDetour(const void* target) {
  static std::atomic<const void*> last_target = nullptr;
  detoured = true;
  if (last_target.exchange(target) != target && IsOfKnownMpi(target))
    process::AddNote({NoteInfo::Kind::kSecondMpi, std::string(ModulePathOf(target))});
}

}  // namespace

void* FindDetour(const void* site, const char* name) noexcept {
  std::atomic<const void*>& slot =
      traced_sites[Scatter()(reinterpret_cast<uintptr_t>(site)) % traced_sites.size()];
  if (slot.load(std::memory_order_relaxed) == site) return nullptr;
  const IoGuard io_guard;
  try {
    const Caller caller = Recall(site, name);
    // A module that has been hooked calls its own library directly. So a call from an unknown
    // caller can only have come through a module that is not hooked yet.
    void* of_newest = HookNewModules(name);
    void* detour = caller.is_known ? caller.detour : of_newest;
    if (detour != nullptr) NoteDetour(detour);
    if (detour == nullptr && caller.is_known) slot.store(site, std::memory_order_relaxed);
    return detour;
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool HasDetoured() noexcept { return detoured; }

void ForgetCallers() noexcept {
  callers_are_stale = true;
  if (!routes_by_caller) return;
  for (std::atomic<const void*>& site : traced_sites)
    site.store(nullptr, std::memory_order_relaxed);
}

}  // namespace libprof::mpi
