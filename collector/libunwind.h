// libunwind is loaded only where it is asked for, and into a scope of its own, so that its _Unwind_
// functions never take over the program's exceptions.
#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <string>

#include "collector/log.h"

namespace libprof {

// The system's, or else the one that a package keeps in libprof/ beside this library.
inline void* OpenOwnOrBundled(const char* name) {
  if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&OpenOwnOrBundled), &own);
  std::error_code ignored;
  const std::filesystem::path bundled =
      std::filesystem::canonical(own.dli_fname, ignored).parent_path() / "libprof" / name;
  return dlopen(std::filesystem::exists(bundled, ignored) ? bundled.c_str() : name,
                RTLD_NOW | RTLD_LOCAL);
}

// Null, after a warning that `setting` is ignored, if it cannot be loaded.
inline void* OpenLibunwind(const char* name, const std::string& setting) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    // A bundled one finds what it needs only if that is loaded already.
    for (const char* needed : {"liblzma.so.5", "libz.so.1"}) OpenOwnOrBundled(needed);
    library = OpenOwnOrBundled(name);
  }
  if (library == nullptr) {
    log::WarnOnceInJob(setting + " is ignored: " + dlerror() +
                       ". Install libunwind, or add its folder to LD_LIBRARY_PATH.");
  }
  return library;
}

template <typename Pointer>
bool FindIn(void* library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, name));
  if (pointer == nullptr) log::WarnOnceInJob(std::string("no call stacks: ") + dlerror());
  return pointer != nullptr;
}

}  // namespace libprof
