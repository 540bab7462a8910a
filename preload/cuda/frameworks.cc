#include "preload/cuda/frameworks.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "preload/cuda/framework_profiler.h"
#include "preload/imports.h"
#include "preload/modules.h"
#include "preload/process.h"

namespace libprof::cuda {
namespace {

// These look CUPTI's functions up, so their imports do not give them away. By the start of a name.
constexpr auto kLookUpByName =
    std::to_array<std::string_view>({"libjax", "xla_cuda", "xla_extension", "_mosaic_gpu_ext",
                                     "libtensorflow", "libproton", "cupti.", "_ctypes."});

// By a part of a library's path.
constexpr auto kPoolOwners =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"/libc10_cuda", "PyTorch"},
                                                                  {"/xla_cuda", "JAX"},
                                                                  {"/libtensorflow", "TensorFlow"},
                                                                  {"/cupy/cuda/memory.", "CuPy"},
                                                                  {"/librmm", "RMM"}});

uint64_t watched_loads = 0;
std::string_view pool_owner;

// A child that was forked during a walk of the loader's list would inherit the loader's lock, and
// hang at its first dlopen.
void Walk(int (*visit)(dl_phdr_info*, size_t, void*), void* context) {
  const std::lock_guard lock(process::TableMutex());
  dl_iterate_phdr(visit, context);
}

bool HasLoadedMore() {
  const std::lock_guard lock(process::TableMutex());
  const uint64_t loads = Loads();
  return std::exchange(watched_loads, loads) != loads;
}

[[gnu::noinline]] bool NeedsStandIn(void* scope, const char* name) {
  if (!framework_profiler::Matters(name)) return false;
  if (scope != RTLD_DEFAULT && scope != RTLD_NEXT) return true;
  framework_profiler::Unfollowed();
  return false;
}

[[gnu::noinline]] void* FindStandIn(void* scope, const char* name) {
  return framework_profiler::StandIn(name, dlsym(scope, name));
}

// This must end in a tail call, and so have nothing on its stack: what dlsym finds by RTLD_DEFAULT
// and RTLD_NEXT depends on who its caller is.
void* WatchedDlsym(void* scope, const char* name) {
  if (NeedsStandIn(scope, name)) return FindStandIn(scope, name);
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
    for (const auto& [part, owner] : kPoolOwners) {
      if (std::string_view(module->dlpi_name).find(part) != std::string_view::npos)
        pool_owner = owner;
    }
    bool client = LooksUpByName(module->dlpi_name);
    VisitImports(*module, [&](const Import& import) {
      client = client || (!import.is_own && framework_profiler::Matters(import.name));
    });
    if (client) search.clients.emplace_back(module->dlpi_name);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

// The look-ups are made before the walk, in which the loader may not be entered.
void HookModule(void* handle, const std::string& path) {
  struct Hooks {
    const std::string& path;
    std::map<std::string, void*, std::less<>> stand_ins;
  } hooks{path};
  const auto visit = [](dl_phdr_info* module, size_t /*size*/, void* context) noexcept {
    Hooks& own = *static_cast<Hooks*>(context);
    if (own.path != module->dlpi_name) return 0;
    RedirectImports(*module, [&](const Import& import) {
      const auto known = own.stand_ins.find(import.name);
      return known != own.stand_ins.end() && !import.is_own ? known->second : nullptr;
    });
    return 1;
  };
  for (const std::string& name : framework_profiler::Functions()) {
    void* real = LookUp(handle, name.c_str());
    if (real == nullptr) real = LookUp(RTLD_DEFAULT, name.c_str());
    void* stand_in = framework_profiler::StandIn(name, real);
    if (stand_in != real) hooks.stand_ins[name] = stand_in;
  }
  if (LooksUpByName(path)) hooks.stand_ins["dlsym"] = reinterpret_cast<void*>(WatchedDlsym);
  Walk(visit, &hooks);
}

}  // namespace

bool MayLoadFrameworks() noexcept { return LookUp(RTLD_DEFAULT, "Py_IsInitialized") != nullptr; }

std::string_view PoolOwner() { return pool_owner; }

bool HookFrameworks() {
  if (!HasLoadedMore()) return false;
  static Search& search = *new Search;
  search.clients.clear();
  Walk(FindClient, &search);
  for (const std::string& path : search.clients) {
    // It is whole once it can be opened, and is kept open so that it stays.
    if (void* module = OpenLoaded(path.empty() ? nullptr : path.c_str())) HookModule(module, path);
  }
  return !search.clients.empty();
}

}  // namespace libprof::cuda
