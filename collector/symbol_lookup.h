// Looks up symbols of the program and its libraries. Any thread may call.
#pragma once

#include <dlfcn.h>

namespace libprof {

// Like dlsym, but a failure leaves no message for the program's next dlerror.
inline void* LookUp(void* scope, const char* name) noexcept {
  void* symbol = dlsym(scope, name);
  if (symbol == nullptr) dlerror();
  return symbol;
}

// Sets `pointer` to the symbol, or to null, and returns whether it was found.
template <typename Pointer>
bool BindSymbol(void* scope, const char* name, Pointer& pointer) noexcept {
  pointer = reinterpret_cast<Pointer>(LookUp(scope, name));
  return pointer != nullptr;
}

template <typename Pointer>
bool BindGlobal(const char* name, Pointer& pointer) noexcept {
  return BindSymbol(RTLD_DEFAULT, name, pointer);
}

}  // namespace libprof
