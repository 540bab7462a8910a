#include "preload/mpi/hooks.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <vector>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/imports.h"
#include "preload/modules.h"
#include "preload/mpi/other_mpis.h"
#include "preload/mpi/progress_sources.h"
#include "preload/mpi/session.h"
#include "preload/mpi/symbols.h"

namespace libprof::mpi {
namespace {

// The loader's count of added modules at the last complete pass. The first is for the passes before
// there was an MPI to trace, and the second for the passes since.
std::atomic<uint64_t> sorted_loads = 0;
std::atomic<uint64_t> hooked_loads = 0;
// Our own dlclose must not start another pass.
[[gnu::tls_model("initial-exec")]] thread_local constinit bool in_pass = false;

bool IsFortranBinding(std::string_view path) {
  const std::string_view name = FileName(path);
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.starts_with("libmpi") && (has("fort") || has("mpifh") || has("usempi"));
}

const Hook* HookNamed(std::string_view name) {
  const std::span hooks = Hooks();
  const auto hook = std::ranges::lower_bound(hooks, name, {}, &Hook::name);
  return hook != hooks.end() && hook->name == name ? &*hook : nullptr;
}

// mpi_send_ for mpi_send, mpi_send__ and MPI_SEND.
std::string UsualFortranName(std::string_view name) {
  std::string usual(name.substr(0, name.find_last_not_of('_') + 1));
  for (char& c : usual) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return usual + '_';
}

bool MakesKeyval(std::string_view name) {
  const std::string usual = UsualFortranName(name);
  return usual.starts_with("mpi_comm_create_keyval") || usual.starts_with("mpi_keyval_create");
}

struct Importer {
  dl_phdr_info module;
  std::string path;
  std::vector<Import> imports;
  std::map<std::string_view, void*> redirects;
};

// One pass over the new modules. The loader must not be called from within dl_iterate_phdr, and a
// module's imports are rewritten only from within it, where no module can come or go. So a pass has
// three phases: it lists the imports, decides where each is to lead, and then writes.
class Pass {
 public:
  // `at_start`: no module has been loaded by dlopen, and some have not been initialised.
  Pass(uint64_t loads, bool has_mpi, bool at_start)
      : loads_(loads), has_mpi_(has_mpi), at_start_(at_start) {}
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() {
    for (void* handle : held_) dlclose(handle);
  }

  // False if more were loaded meanwhile, the newest of which may not be relocated yet.
  bool List(uint64_t newest) {
    size_t left = 0;
    const bool listed = VisitModules(loads_, [&](const dl_phdr_info& /*module*/) { ++left; });
    return listed && VisitModules(loads_, [&](const dl_phdr_info& module) {
             if (left-- <= newest) ListImports(module);
           });
  }

  void Decide() {
    held_.reserve(importers_.size());
    for (Importer& importer : importers_) {
      if (!at_start_ && !importer.path.empty()) {
        void* handle = OpenLoaded(importer.path.c_str());
        if (handle == nullptr) continue;
        held_.push_back(handle);
      }
      bypassed_ = false;
      for (const Import& import : importer.imports) {
        if (MakesKeyval(import.name) && !FileName(importer.path).starts_with("libmpi"))
          NoteKeyvals();
        if (void* target = Choose(importer, import)) importer.redirects[import.name] = target;
      }
      if (bypassed_) NoteBypass(importer.path);
    }
  }

  bool Write() {
    return VisitModules(loads_, [&](const dl_phdr_info& module) {
      const auto importer = std::ranges::find(
          importers_, module.dlpi_phdr, [](const Importer& any) { return any.module.dlpi_phdr; });
      if (importer == importers_.end() || importer->redirects.empty()) return;
      RedirectImports(module, [importer](const Import& import) {
        const auto redirect = importer->redirects.find(import.name);
        return redirect != importer->redirects.end() ? redirect->second : nullptr;
      });
    });
  }

  void* OtherMpiOfNewest(std::string_view name) const {
    const auto other = others_.find(name);
    return other != others_.end() ? other->second : nullptr;
  }

 private:
  void ListImports(const dl_phdr_info& module) {
    Importer importer{module, module.dlpi_name};
    VisitImports(module, [&](const Import& import) {
      const std::string_view name = import.name;
      if (name.starts_with("MPI_") || name.starts_with("mpi_") || name.starts_with("PMPI_"))
        importer.imports.push_back(import);
    });
    if (!importer.imports.empty()) importers_.push_back(std::move(importer));
  }

  // The answer holds for the whole of the function's module, and is slow to find.
  bool IsTraced(const void* function) {
    const auto holder = std::ranges::find_if(
        traced_by_module_, [&](const auto& known) { return Holds(known.first, function); });
    if (holder != traced_by_module_.end()) return holder->second;
    const bool traced = IsOfTracedMpi(function);
    if (const auto module = ModuleHolding(function))
      traced_by_module_.emplace_back(*module, traced);
    return traced;
  }

  void* Choose(const Importer& importer, const Import& import) {
    const char* name = import.name.data();
    if (import.name.starts_with("PMPI_")) return ForProfilingName(importer, import);
    const Hook* hook = HookNamed(import.name);
    void* ours = hook != nullptr ? hook->wrapper : FindOwn(name);
    if (ours == nullptr) return ForOtherSpelling(importer, import);
    const bool exported = hook == nullptr || hook->exported;
    if (!at_start_) {
      const void* caller = importer.module.dlpi_phdr;
      const bool by_caller = routes_by_caller.load(std::memory_order_relaxed);
      void* reached = by_caller ? FindNextFrom(caller, name) : FindInDependencies(caller, name);
      const bool is_other = reached != nullptr && !IsTraced(reached);
      others_[import.name] = is_other && by_caller ? reached : nullptr;
      if (is_other) return others_[import.name];
      if (exported) return import.is_own ? nullptr : PastDeepBinding(importer, import, ours);
    }
    return !exported && has_mpi_ && !import.is_own && IsNextFirst(name) ? ours : nullptr;
  }

  // Returns our wrapper for an import that RTLD_DEEPBIND has bound directly to the traced MPI. A
  // lazy import that is not bound yet is redirected too, since nothing shows whether its module was
  // loaded with that flag.
  void* PastDeepBinding(const Importer& importer, const Import& import, void* ours) {
    const char* name = import.name.data();
    if (import.target == ours || LookUp(RTLD_DEFAULT, name) != ours) return nullptr;
    const void* own = FindInDependencies(importer.module.dlpi_phdr, name);
    if (own == nullptr || own != FindNextFrom(importer.module.dlpi_phdr, name)) return nullptr;
    bypassed_ = bypassed_ || import.target == own;
    return ours;
  }

  void* ForProfilingName(const Importer& importer, const Import& import) {
    const Hook* hook = has_mpi_ && !import.is_own ? HookNamed(import.name.substr(1)) : nullptr;
    if (hook == nullptr) return nullptr;
    const char* name = hook->name.data();
    if (IsFortranBinding(importer.path)) {
      const bool is_traced = at_start_ || IsTraced(importer.module.dlpi_phdr);
      return is_traced && (hook->exported || IsNextFirst(name)) ? hook->from_binding : nullptr;
    }
    const bool is_earlier_tool = Holds(importer.module, LookUp(RTLD_DEFAULT, name)) &&
                                 !DefinerOf(name).empty() && !IsNextFirst(name);
    return is_earlier_tool ? hook->from_tool : nullptr;
  }

  void* ForOtherSpelling(const Importer& importer, const Import& import) {
    void* ours = import.is_own ? nullptr : FindOwn(UsualFortranName(import.name).c_str());
    if (ours == nullptr) return nullptr;
    const char* name = import.name.data();
    const void* reached =
        at_start_ ? FindGlobal(name) : FindNextFrom(importer.module.dlpi_phdr, name);
    if (!IsFortranBinding(ModulePathOf(reached)) || !(at_start_ || IsTraced(reached)))
      return nullptr;
    bypassed_ = bypassed_ || import.target == reached;
    return ours;
  }

  const uint64_t loads_;
  const bool has_mpi_;
  const bool at_start_;
  bool bypassed_ = false;  // Of the importer in hand: it has been able to call MPI past us.
  std::vector<Importer> importers_;
  std::vector<void*> held_;
  std::vector<std::pair<dl_phdr_info, bool>> traced_by_module_;
  std::map<std::string_view, void*> others_;
};

void* RunPass(std::string_view name, bool at_start) noexcept {
  const uint64_t loads = Loads();
  if (loads == hooked_loads || (loads == sorted_loads && hooked_loads == 0) || in_pass)
    return nullptr;
  const IoGuard io_guard;
  in_pass = true;
  void* other = nullptr;
  try {
    // A look-up also waits for any load that is under way to finish.
    const bool has_mpi = FindNext("PMPI_Init") != nullptr;
    std::atomic<uint64_t>& done = has_mpi ? hooked_loads : sorted_loads;
    Pass pass(loads, has_mpi, at_start);
    if (pass.List(loads - std::min<uint64_t>(done, loads))) {
      pass.Decide();
      other = pass.OtherMpiOfNewest(name);
      if (pass.Write()) done = loads;
    }
  } catch (const std::bad_alloc&) {
    log::WarnOnce("out of memory: Fortran calls and those newer than MPI 3.1 are not traced");
  }
  in_pass = false;
  return other;
}

// The first call of all may be one that only a hook reaches.
[[gnu::constructor]] void HookAtLoad() noexcept {
  if (FindGlobal("PMPI_Init") == nullptr) return;
  routes_by_caller = false;
  RunPass({}, /*at_start=*/true);
}

}  // namespace

void* HookNewModules(std::string_view name) noexcept { return RunPass(name, /*at_start=*/false); }

}  // namespace libprof::mpi
