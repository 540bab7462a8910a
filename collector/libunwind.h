// libunwind is loaded only where it is asked for, and into a scope of its own, so that its _Unwind_
// functions never take over the program's exceptions.
#pragma once

#include <dlfcn.h>

#include <string>

#include "collector/log.h"

namespace libprof {

// Null, after a warning that `setting` is ignored, if it cannot be loaded.
inline void* OpenLibunwind(const char* name, const std::string& setting) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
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
