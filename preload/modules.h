// The libraries that the process has loaded. Any thread may call.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collector/symbol_lookup.h"

namespace libprof {

std::vector<std::string> LoadedLibraries();

// How many modules the loader has ever added.
uint64_t Loads() noexcept;

// Shows `visit` each module in the order of their loading, while none can come or go. False if the
// loader has added any since it had added `loads`. `visit` must not ask the loader anything.
bool VisitModules(uint64_t loads, const std::function<void(const dl_phdr_info&)>& visit);

// Whether the address lies in one of the module's segments.
bool Holds(const dl_phdr_info& module, const void* address) noexcept;
std::optional<dl_phdr_info> ModuleHolding(const void* address) noexcept;

// A dlopen that loads nothing, and leaves no message for the program's next dlerror. It waits for
// any load that is under way.
void* OpenLoaded(const char* path) noexcept;

inline std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace libprof
