#include "preload/python_fork.h"

#include <dlfcn.h>

#include <cstdio>

#include "collector/own_thread.h"
#include "preload/imports.h"
#include "preload/modules.h"

namespace libprof {
namespace {

// The interpreter opens /proc/self/stat only to count threads. If that fails, it counts its own
// threads instead, and so does not see ours.
FILE* OpenForPython(const char* path, const char* mode) {
  if (std::string_view(path) == "/proc/self/stat" && CountProgramThreads() == 1) return nullptr;
  return std::fopen(path, mode);
}

int HookInterpreter(dl_phdr_info* module, size_t /*size*/, void* function) {
  if (!Holds(*module, function)) return 0;
  RedirectImports(*module, [](const Import& import) {
    const bool opens = import.name == "fopen" || import.name == "fopen64";
    return opens ? reinterpret_cast<void*>(OpenForPython) : nullptr;
  });
  return 1;
}

}  // namespace

void HideOwnThreadsFromPython() noexcept {
  // This function was added in Python 3.12, as the warning was, and so serves as a test of the
  // version.
  if (void* function = LookUp(RTLD_DEFAULT, "PyErr_GetRaisedException"))
    dl_iterate_phdr(HookInterpreter, function);
}

}  // namespace libprof
