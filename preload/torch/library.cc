#include "preload/torch/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <span>

#include "preload/imports.h"

namespace libprof::torch {

std::optional<size_t> Library::SlotOf(const std::string& table, const std::string& function) const {
  constexpr size_t kHeaderWords = 2;  // An offset, and the type's description.
  void* const start = Find(table);
  const void* const wanted = Find(function);
  Dl_info info{};
  void* symbol = nullptr;
  if (start == nullptr || wanted == nullptr ||
      dladdr1(start, &info, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr)
    return std::nullopt;
  const auto slots = std::span(static_cast<void* const*>(start),
                               static_cast<const ElfW(Sym)*>(symbol)->st_size / sizeof(void*))
                         .subspan(kHeaderWords);
  const auto found = std::ranges::find(slots, wanted);
  return found != slots.end() ? std::optional(found - slots.begin()) : std::nullopt;
}

// Both libraries reach even their own functions through the loader.
void Library::Install() const {
  for (const char* marker : {"aoti_torch_get_numel", "initModule"}) {
    const std::optional<dl_phdr_info> module = ModuleHolding(Find(marker));
    if (!module) continue;
    RedirectImports(*module, [&](const Import& import) -> void* {
      const auto found =
          std::ranges::find(wrappers_, import.name, &std::pair<std::string, void*>::first);
      return found != wrappers_.end() ? found->second : nullptr;
    });
  }
}

}  // namespace libprof::torch
