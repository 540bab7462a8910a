#pragma once

#include <dlfcn.h>
#include <link.h>

#include <string>
#include <utility>

#include "merge/base/error.h"

namespace libprof::doctor {

// A shared library whose functions take integers and pointers, and return 0 for success. It stays
// loaded. Every failure throws an Error.
class Library {
 public:
  explicit Library(std::string name)
      : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) throw Error(dlerror());
  }
  Library(std::string name, void* scope) : name_(std::move(name)), handle_(scope) {}

  std::string Path() const {
    link_map* module = nullptr;
    return dlinfo(handle_, RTLD_DI_LINKMAP, &module) == 0 ? module->l_name : name_;
  }

  template <typename... Arguments>
  int Call(const char* function, Arguments... arguments) const {
    void* symbol = dlsym(handle_, function);
    if (symbol == nullptr) throw Error(name_ + " has no " + function);
    return reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...);
  }

  template <typename... Arguments>
  void Require(const char* function, Arguments... arguments) const {
    if (const int result = Call(function, arguments...); result != 0) {
      throw Error(std::string(function) + " returned error " + std::to_string(result));
    }
  }

 private:
  std::string name_;
  void* handle_;
};

}  // namespace libprof::doctor
