#include "preload/mpi/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstring>
#include <string>

#include "collector/guards.h"
#include "preload/modules.h"

namespace libprof::mpi {
namespace {

const void* ModuleOf(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

// A library that came with a plugin, as mpi4py's does, is outside the global scope. The handle is
// never closed, since we keep pointers into the library.
void* LocalMpiLibrary() {
  static std::atomic<void*> found = nullptr;
  if (void* library = found) return library;
  for (const std::string& path : LoadedLibraries()) {
    void* library = OpenLoaded(path.c_str());
    if (library == nullptr) continue;
    const void* init = LookUp(library, "MPI_Init");
    if (init != nullptr && ModuleOf(init) != ModuleOf(&found)) return found = library;
    dlclose(library);
  }
  return nullptr;
}

void* Find(void* first_scope, const char* name) {
  const ErrnoGuard errno_guard;
  if (void* symbol = LookUp(first_scope, name)) return symbol;
  // An MPI in the global scope has been searched already.
  if (FindGlobal("PMPI_Init") != nullptr) return nullptr;
  void* library = LocalMpiLibrary();
  return library != nullptr ? LookUp(library, name) : nullptr;
}

}  // namespace

void* FindNext(const char* name) noexcept { return Find(RTLD_NEXT, name); }

void* FindNextFrom(const void* caller, const char* name) noexcept {
  if (void* symbol = FindGlobal(name)) return symbol;
  const ErrnoGuard errno_guard;
  Dl_info info{};
  void* module = dladdr(caller, &info) != 0 ? OpenLoaded(info.dli_fname) : nullptr;
  void* symbol = module != nullptr ? LookUp(module, name) : nullptr;
  const bool ours = ModuleOf(symbol) == ModuleOf(reinterpret_cast<void*>(&FindNext));
  return symbol != nullptr && !ours ? symbol : FindNext(name);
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
