#include "preload/modules.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <span>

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

bool Holds(const dl_phdr_info& module, const void* address) noexcept {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - module.dlpi_addr;
  return std::ranges::any_of(
      std::span(module.dlpi_phdr, module.dlpi_phnum), [&](const ElfW(Phdr) & segment) {
        return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
      });
}

std::optional<dl_phdr_info> ModuleHolding(const void* address) noexcept {
  std::pair search(address, dl_phdr_info{});
  const auto holds = [](dl_phdr_info* module, size_t /*size*/, void* context) {
    auto& [wanted, found] = *static_cast<decltype(search)*>(context);
    found = *module;
    return Holds(*module, wanted) ? 1 : 0;
  };
  return dl_iterate_phdr(holds, &search) != 0 ? std::optional(search.second) : std::nullopt;
}

void* OpenLoaded(const char* path) noexcept {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) dlerror();
  return library;
}

}  // namespace libprof
