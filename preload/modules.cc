#include "preload/modules.h"

#include <dlfcn.h>
#include <link.h>

namespace libprof {

std::vector<std::string> LoadedLibraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* context) noexcept {
        try {
          if (*object->dlpi_name != '\0') {
            static_cast<std::vector<std::string>*>(context)->emplace_back(object->dlpi_name);
          }
          return 0;
        } catch (const std::bad_alloc&) {
          return 1;
        }
      },
      &paths);
  return paths;
}

uint64_t Loads() noexcept {
  uint64_t loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* out) {
        *static_cast<uint64_t*>(out) = module->dlpi_adds;
        return 1;
      },
      &loads);
  return loads;
}

bool VisitModules(uint64_t loads, const std::function<void(const dl_phdr_info&)>& visit) {
  std::pair context(loads, &visit);
  const auto step = [](dl_phdr_info* module, size_t /*size*/, void* argument) noexcept {
    const auto [expected, visitor] = *static_cast<decltype(context)*>(argument);
    try {
      if (module->dlpi_adds == expected) (*visitor)(*module);
      return module->dlpi_adds == expected ? 0 : 1;
    } catch (const std::bad_alloc&) {
      return -1;
    }
  };
  const int result = dl_iterate_phdr(step, &context);
  if (result < 0) throw std::bad_alloc();
  return result == 0;
}

void* LookUp(void* scope, const char* name) noexcept {
  void* symbol = dlsym(scope, name);
  if (symbol == nullptr) dlerror();
  return symbol;
}

void* OpenLoaded(const char* path) noexcept {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) dlerror();
  return library;
}

}  // namespace libprof
