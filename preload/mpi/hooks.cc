#include "preload/mpi/hooks.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/imports.h"
#include "preload/modules.h"
#include "preload/mpi/symbols.h"

namespace libprof::mpi {
namespace {

// How many modules the loader had ever added when all were last hooked.
std::atomic<uint64_t> hooked_loads = 0;

bool IsFortranBinding(std::string_view path) {
  const std::string_view name = FileName(path);
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.starts_with("libmpi") && (has("fort") || has("mpifh") || has("usempi"));
}

struct Pass {
  uint64_t loads;
  std::vector<bool> available;  // For each hook.
};

void* Choose(const Pass& pass, std::string_view name, bool in_binding) {
  const bool profiling_name = in_binding && name.starts_with("PMPI_");
  if (!profiling_name && !name.starts_with("MPI_")) return nullptr;
  name.remove_prefix(profiling_name ? 1 : 0);
  const std::span hooks = Hooks();
  const auto hook = std::ranges::lower_bound(hooks, name, {}, &Hook::name);
  if (hook == hooks.end() || hook->name != name || !pass.available[hook - hooks.begin()])
    return nullptr;
  if (profiling_name) return hook->from_binding;
  return hook->exported ? nullptr : hook->wrapper;
}

// Under the loader's lock on its list, so no module goes away and no other thread is here.
int HookModule(dl_phdr_info* module, size_t /*size*/, void* context) {
  const Pass& pass = *static_cast<const Pass*>(context);
  if (module->dlpi_adds != pass.loads) return 1;  // The newest may not be relocated yet.
  const bool in_binding = IsFortranBinding(module->dlpi_name);
  RedirectImports(*module, [&pass, in_binding](std::string_view name) {
    return Choose(pass, name, in_binding);
  });
  return 0;
}

// MPI_Session_init can be the first call of all, so it must be hooked before the program runs.
[[gnu::constructor]] void HookAtLoad() noexcept {
  if (FindGlobal("PMPI_Session_init") != nullptr) HookNewModules();
}

}  // namespace

void HookNewModules() noexcept {
  Pass pass{.loads = Loads()};
  if (pass.loads == hooked_loads) return;
  const IoGuard io_guard;
  try {
    // A look-up also waits for any load that is under way to finish.
    if (FindNext("PMPI_Init") == nullptr) return;
    for (const Hook& hook : Hooks()) {
      pass.available.push_back(hook.exported || IsNextFirst(hook.name.data()));
    }
    if (dl_iterate_phdr(HookModule, &pass) == 0) hooked_loads = pass.loads;
  } catch (const std::bad_alloc&) {
    log::WarnOnce("out of memory: Fortran calls and those newer than MPI 3.1 are not traced");
  }
}

}  // namespace libprof::mpi
