#include "preload/mpi/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstring>
#include <string>

#include "collector/guards.h"
#include "preload/imports.h"
#include "preload/modules.h"

namespace libprof::mpi {
namespace {

// The traced library, if it came with a plugin, as mpi4py's does, and so is outside the global
// scope. The handle is never closed, since we keep pointers into the library.
std::atomic<void*> local_library = nullptr;

const link_map* ModuleOf(const void* address) {
  Dl_info info{};
  void* module = nullptr;
  dladdr1(address, &info, &module, RTLD_DL_LINKMAP);
  return static_cast<const link_map*>(module);
}

const link_map* ModuleOfHandle(void* handle) {
  const link_map* module = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &module);
  return module;
}

// The loader lists modules in the order of their loading. Its list may be walked only under the
// lock that dl_iterate_phdr takes.
bool IsLoadedBefore(const link_map* one, const link_map* other) {
  std::pair modules(one, other);
  const auto is_either = [](dl_phdr_info* module, size_t /*size*/, void* context) {
    const auto [first, second] = *static_cast<decltype(modules)*>(context);
    if (module->dlpi_name == second->l_name) return -1;
    return module->dlpi_name == first->l_name ? 1 : 0;
  };
  return one != nullptr && other != nullptr && dl_iterate_phdr(is_either, &modules) > 0;
}

// A module and its dependencies, less ourselves.
class Scope {
 public:
  explicit Scope(const char* path) : handle_(*path != '\0' ? OpenLoaded(path) : nullptr) {}
  explicit Scope(const link_map* module) : Scope(module != nullptr ? module->l_name : "") {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    if (handle_ != nullptr) dlclose(handle_);
  }

  void* Find(const char* name) const {
    void* symbol = handle_ != nullptr ? LookUp(handle_, name) : nullptr;
    return symbol != nullptr && symbol != FindOwn(name) ? symbol : nullptr;
  }

  bool HasKnownMpi() const {
    return Find("PMPI_Init") != nullptr &&
           (Find("ompi_mpi_comm_world") != nullptr || Find("MPIR_Dup_fn") != nullptr ||
            Find("PMPI_Abi_get_version") != nullptr);
  }

  void OfferForTracing() {
    void* none = nullptr;
    if (HasKnownMpi() && local_library.compare_exchange_strong(none, handle_)) handle_ = nullptr;
  }

 private:
  void* handle_;
};

// The path of the first module that needs this one, if that was loaded before it. Otherwise empty.
const char* LoaderOf(const char* path) {
  std::pair search(path, static_cast<const char*>(""));
  const auto needs = [](dl_phdr_info* module, size_t /*size*/, void* context) {
    auto& [needed, found] = *static_cast<decltype(search)*>(context);
    if (module->dlpi_name == needed) return 1;
    if (!Needs(*module, needed)) return 0;
    found = module->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(needs, &search);
  return search.second;
}

bool AwaitsLibrary() { return local_library == nullptr && FindGlobal("PMPI_Init") == nullptr; }

// A library that joins the global scope does not take over what earlier modules have been bound to.
void* Choose(void* global, void* local, const link_map* module) {
  if (global == nullptr || local == nullptr) return global != nullptr ? global : local;
  return IsLoadedBefore(ModuleOf(global), module) ? global : local;
}

void* Find(void* first_scope, const char* name) {
  const ErrnoGuard errno_guard;
  if (AwaitsLibrary()) {
    for (const std::string& path : LoadedLibraries()) {
      if (local_library == nullptr) Scope(path.c_str()).OfferForTracing();
    }
  }
  void* global = LookUp(first_scope, name);
  void* library = local_library;
  if (library == nullptr) return global;
  return Choose(global, LookUp(library, name), ModuleOfHandle(library));
}

}  // namespace

void* FindNext(const char* name) noexcept { return Find(RTLD_NEXT, name); }

void* FindInDependencies(const void* caller, const char* name) noexcept {
  const ErrnoGuard errno_guard;
  return Scope(ModuleOf(caller)).Find(name);
}

void* FindNextFrom(const void* caller, const char* name) noexcept {
  const ErrnoGuard errno_guard;
  const link_map* module = ModuleOf(caller);
  // A library that does not name its MPI has that of the plugin which it was loaded for.
  void* local = nullptr;
  for (const char* path = module != nullptr ? module->l_name : "";
       *path != '\0' && local == nullptr; path = LoaderOf(path))
    local = Scope(path).Find(name);
  return Choose(FindGlobal(name), local, module);
}

bool IsOfTracedMpi(const void* function) noexcept {
  const ErrnoGuard errno_guard;
  Scope scope(ModuleOf(function));
  const void* init = scope.Find("PMPI_Init");
  if (init == nullptr) return false;
  if (AwaitsLibrary()) scope.OfferForTracing();
  return init == FindNext("PMPI_Init");
}

bool IsOfKnownMpi(const void* function) noexcept {
  const ErrnoGuard errno_guard;
  return Scope(ModuleOf(function)).HasKnownMpi();
}

void* FindOwn(const char* name) noexcept {
  const ErrnoGuard errno_guard;
  static std::atomic<void*> own = nullptr;
  if (own == nullptr) own = OpenLoaded(ModuleOf(&own)->l_name);
  return LookUp(own, name);
}

void* FindGlobal(const char* name) noexcept {
  const ErrnoGuard errno_guard;
  return LookUp(RTLD_NEXT, name);
}

bool IsNextFirst(const char* name) noexcept {
  const void* next = FindNext(name);
  return next != nullptr && next == FindVariable(name);
}

std::string_view ModulePathOf(const void* address) noexcept {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::string_view DefinerOf(const char* name) noexcept {
  const void* address = LookUp(RTLD_DEFAULT, name);
  Dl_info info{};
  void* symbol = nullptr;
  if (dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) return "";
  // A program that is not position-independent has a stub for each function whose address it takes.
  return static_cast<const ElfW(Sym)*>(symbol)->st_shndx != SHN_UNDEF ? info.dli_fname : "";
}

bool MayHaveMpi() noexcept {
  const auto is_mpi = [](dl_phdr_info* module, size_t /*size*/, void* /*context*/) {
    return std::strstr(module->dlpi_name, "libmpi") != nullptr ? 1 : 0;
  };
  return dl_iterate_phdr(is_mpi, nullptr) != 0;
}

void* FindVariable(const char* name) noexcept { return Find(RTLD_DEFAULT, name); }

}  // namespace libprof::mpi
