#include "preload/cuda/frameworks.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "preload/imports.h"
#include "preload/modules.h"

namespace libprof::cuda {
namespace {

// These look CUPTI's functions up, so their imports do not give them away.
constexpr auto kLookUpByName = std::to_array<std::string_view>(
    {"libjax", "xla_cuda", "xla_extension", "libtensorflow", "libproton"});

// By the start of a library's name.
constexpr auto kPoolOwners =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"libc10_cuda", "PyTorch"},
                                                                  {"xla_cuda", "JAX"},
                                                                  {"libtensorflow", "TensorFlow"},
                                                                  {"librmm", "RMM"}});

// A profiler calls one of these first. None has more than four arguments.
constexpr std::array kTakers{"cuptiSubscribe",
                             "cuptiSubscribe_v2",
                             "cuptiActivityRegisterCallbacks",
                             "cuptiActivityRegisterCallbacks_v2",
                             "cuptiActivityRegisterTimestampCallback",
                             "cuptiActivityEnable",
                             "cuptiFinalize"};

using Word = uintptr_t;
using Taker = int(Word, Word, Word, Word);

std::atomic<void (*)() noexcept> on_take = nullptr;
std::array<std::atomic<Taker*>, kTakers.size()> takers;
uint64_t watched_loads = 0;
std::string_view pool_owner;

// Held around each walk of the loader's list. A child that was forked during one would inherit the
// loader's lock, and hang at its first dlopen.
std::unique_lock<std::mutex> HoldOffForks() {
  static std::mutex mutex;
  const auto release = [] { mutex.unlock(); };
  static const int registered = pthread_atfork([] { mutex.lock(); }, release, release);
  if (registered != 0) throw std::bad_alloc();
  return std::unique_lock(mutex);
}

void Walk(int (*visit)(dl_phdr_info*, size_t, void*), void* context) {
  const auto held = HoldOffForks();
  dl_iterate_phdr(visit, context);
}

bool HasLoadedMore() {
  const auto held = HoldOffForks();
  const uint64_t loads = Loads();
  return std::exchange(watched_loads, loads) != loads;
}

size_t TakerNamed(std::string_view name) {
  return static_cast<size_t>(std::ranges::find(kTakers, name) - kTakers.begin());
}

template <size_t kIndex>
int Take(Word first, Word second, Word third, Word fourth) {
  on_take.load()();
  return takers[kIndex].load()(first, second, third, fourth);
}

constexpr auto kHooks = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<Taker*, kTakers.size()>{Take<kIndex>...};
}
(std::make_index_sequence<kTakers.size()>());

[[gnu::noinline]] void NoteLookUp(const char* name) {
  if (TakerNamed(name) != kTakers.size()) on_take.load()();
}

// JAX looks each function up just before its first use. This must end in a tail call: what dlsym
// finds by RTLD_DEFAULT and RTLD_NEXT depends on who its caller is.
void* WatchedDlsym(void* scope, const char* name) {
  NoteLookUp(name);
  return dlsym(scope, name);
}

bool LooksUpByName(std::string_view path) {
  return std::ranges::any_of(
      kLookUpByName, [&](std::string_view prefix) { return FileName(path).starts_with(prefix); });
}

struct Search {
  std::set<std::pair<std::string, uintptr_t>> seen;  // Paths, and where they were loaded.
  std::vector<std::string> clients;
};

// It only reads, since a module may not be relocated yet.
int FindClient(dl_phdr_info* module, size_t /*size*/, void* context) noexcept {
  Search& search = *static_cast<Search*>(context);
  try {
    if (!search.seen.emplace(module->dlpi_name, module->dlpi_addr).second) return 0;
    for (const auto& [prefix, owner] : kPoolOwners) {
      if (FileName(module->dlpi_name).starts_with(prefix)) pool_owner = owner;
    }
    bool client = LooksUpByName(module->dlpi_name);
    RedirectImports(*module, [&](const Import& import) {
      client = client || (!import.is_own && import.name.starts_with("cupti") &&
                          TakerNamed(import.name) != kTakers.size());
      return nullptr;
    });
    if (client) search.clients.emplace_back(module->dlpi_name);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

int HookModule(dl_phdr_info* module, size_t /*size*/, void* path) {
  if (std::strcmp(module->dlpi_name, static_cast<const char*>(path)) != 0) return 0;
  RedirectImports(*module, [module](const Import& import) -> void* {
    const std::string_view name = import.name;
    if (import.is_own) return nullptr;
    if (name == "dlsym" && LooksUpByName(module->dlpi_name)) {
      return reinterpret_cast<void*>(WatchedDlsym);
    }
    const size_t index = TakerNamed(name);
    const bool known = index != kTakers.size() && takers[index] != nullptr;
    return known ? reinterpret_cast<void*>(kHooks[index]) : nullptr;
  });
  return 1;
}

}  // namespace

bool MayLoadFrameworks() noexcept { return LookUp(RTLD_DEFAULT, "Py_IsInitialized") != nullptr; }

std::string_view PoolOwner() { return pool_owner; }

bool WatchFrameworks(const Cupti& cupti, void (*step_aside)() noexcept) {
  if (!HasLoadedMore()) return false;
  on_take = step_aside;
  for (size_t i = 0; i < kTakers.size(); ++i) {
    takers[i] = reinterpret_cast<Taker*>(LookUp(cupti.library, kTakers[i]));
  }
  static Search& search = *new Search;
  search.clients.clear();
  Walk(FindClient, &search);
  for (std::string& path : search.clients) {
    // It is whole once it can be opened, and is kept open so that it stays.
    void* module = OpenLoaded(path.empty() ? nullptr : path.c_str());
    if (module == nullptr) continue;
    void* theirs = LookUp(module, kTakers[0]);
    if (theirs != nullptr && theirs != reinterpret_cast<void*>(cupti.subscribe)) {
      step_aside();  // It has a CUPTI of its own, whose use we would not see.
    } else {
      Walk(HookModule, path.data());
    }
  }
  return !search.clients.empty();
}

}  // namespace libprof::cuda
