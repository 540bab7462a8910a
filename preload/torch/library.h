// Finds and hooks PyTorch's C++ functions. A mangled name spells a function's parameters, so one
// that has changed is not found, and is never called wrongly.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "preload/modules.h"

namespace libprof::torch {

// Threads: only the one that imports PyTorch uses it.
class Library {
 public:
  // Of the extension module torch._C, from dlopen.
  explicit Library(void* handle) : handle_(handle) {}

  void* Find(const std::string& name) const noexcept { return LookUp(handle_, name.c_str()); }

  template <typename Pointer>
  bool Bind(const std::string& name, Pointer& pointer) const noexcept {
    return BindSymbol(handle_, name.c_str(), pointer);
  }

  // Binds `real`, and notes that Install is to send the function's callers to `wrapper`.
  template <typename Function>
  bool Wrap(const std::string& name, Function*& real, Function* wrapper) {
    if (!Bind(name, real)) return false;
    wrappers_.emplace_back(name, reinterpret_cast<void*>(wrapper));
    return true;
  }

  // Where a virtual function of that class is in its table, counted from an object's pointer to it.
  std::optional<size_t> SlotOf(const std::string& table, const std::string& function) const;

  // Until this is called, PyTorch is untouched.
  void Install() const;

 private:
  void* handle_;
  std::vector<std::pair<std::string, void*>> wrappers_;
};

}  // namespace libprof::torch
