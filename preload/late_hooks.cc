#include "preload/late_hooks.h"

#include <dlfcn.h>

#include <atomic>
#include <map>

#include "collector/guards.h"
#include "collector/log.h"
#include "collector/own_thread.h"
#include "preload/modules.h"

namespace libprof {
namespace {

class LateHooks {
 public:
  LateHooks(std::vector<const HookProvider*> providers, std::mutex& fork_mutex)
      : providers_(std::move(providers)), fork_mutex_(fork_mutex) {}

  // It gives up if a module comes or goes meanwhile, and the next poll begins another.
  void Pass() noexcept {
    try {
      const uint64_t loads = CountLoads();
      LookUp(RTLD_DEFAULT, "malloc");  // Waits for a load that is under way.
      std::vector<Wanted> wanted;
      size_t left = 0;
      if (!ForEachModule(loads, [&](const dl_phdr_info& /*module*/) { ++left; }) ||
          !ForEachModule(loads, [&](const dl_phdr_info& module) {
            if (left-- <= loads - hooked_loads_) List(module, wanted);
          }))
        return;
      Wrappers wrappers;
      for (const auto& [module, provider, candidate] : wanted) {
        if (void* wrapper = provider->choose(candidate))
          wrappers[module][candidate.name] = {provider, wrapper};
      }
      if (ForEachModule(loads, [&](const dl_phdr_info& module) { Write(module, wrappers); }))
        hooked_loads_ = loads;
    } catch (const std::bad_alloc&) {
      log::WarnOnce("out of memory: some libraries' OpenMP regions and I/O are not seen");
    }
  }

  void Poll() noexcept {
    if (thread_ && pthread_tryjoin_np(*thread_, nullptr) != 0) return;
    thread_.reset();
    if (CountLoads() == hooked_loads_) return;
    thread_ = StartOwnThread("libprof-hook", [this] { Pass(); });
  }

  void Stop() noexcept {
    if (thread_ && getpid() == process_) JoinOwnThread(*thread_);
  }

 private:
  struct Wanted {
    const void* module;  // Its program headers.
    const HookProvider* provider;
    HookProvider::Candidate candidate;
  };
  using Wrappers =
      std::map<const void*,
               std::map<std::string, std::pair<const HookProvider*, void*>, std::less<>>>;

  uint64_t CountLoads() {
    const std::lock_guard lock(fork_mutex_);
    return Loads();
  }

  template <typename Visit>
  bool ForEachModule(uint64_t loads, Visit visit) {
    const std::lock_guard lock(fork_mutex_);
    return VisitModules(loads, visit);
  }

  void List(const dl_phdr_info& module, std::vector<Wanted>& wanted) const {
    if (Holds(module, reinterpret_cast<const void*>(&PollLateHooks))) return;
    VisitImports(module, [&](const Import& import) {
      for (const HookProvider* provider : providers_) {
        if (import.is_own || !provider->wants(import)) continue;
        void* target = Holds(module, import.target) ? nullptr : const_cast<void*>(import.target);
        wanted.push_back(
            {module.dlpi_phdr, provider, {module.dlpi_name, std::string(import.name), target}});
      }
    });
  }

  static void Write(const dl_phdr_info& module, const Wrappers& wrappers) {
    const auto own = wrappers.find(module.dlpi_phdr);
    if (own == wrappers.end()) return;
    RedirectImports(module, [&](const Import& import) -> void* {
      const auto found = own->second.find(import.name);
      if (found == own->second.end()) return nullptr;
      const auto [provider, wrapper] = found->second;
      return provider->wants(import) ? wrapper : nullptr;
    });
  }

  const std::vector<const HookProvider*> providers_;
  std::mutex& fork_mutex_;
  const pid_t process_ = getpid();
  uint64_t hooked_loads_ = 0;        // A pass's, and between passes the watcher's.
  std::optional<pthread_t> thread_;  // The watcher's.
};

std::atomic<LateHooks*> late_hooks = nullptr;  // Never destroyed. A forked child makes its own.

}  // namespace

void* HookProvider::Candidate::Destination() const {
  if (target != nullptr) return target;
  if (void* global = LookUp(RTLD_DEFAULT, name.c_str())) return global;
  void* importer = OpenLoaded(module.c_str());
  if (importer == nullptr) return nullptr;
  void* local = LookUp(importer, name.c_str());
  dlclose(importer);
  return local;
}

void StartLateHooks(std::vector<const HookProvider*> providers, std::mutex& fork_mutex) {
  if (providers.empty()) return;
  auto* hooks = new LateHooks(std::move(providers), fork_mutex);
  hooks->Pass();
  if (!IsAddressSpaceTight()) late_hooks = hooks;
}

void PollLateHooks() noexcept {
  if (LateHooks* hooks = late_hooks) hooks->Poll();
}

void StopLateHooks() noexcept {
  const IoGuard io_guard;
  if (LateHooks* hooks = late_hooks) hooks->Stop();
}

}  // namespace libprof
