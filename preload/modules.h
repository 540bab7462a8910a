// The libraries that the process has loaded. Any thread may call.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace libprof {

std::vector<std::string> LoadedLibraries();

// How many modules the loader has ever added.
uint64_t Loads() noexcept;

// Shows `visit` each module in the order of their loading, while none can come or go. False if the
// loader has added any since it had added `loads`. `visit` must not ask the loader anything.
bool VisitModules(uint64_t loads, const std::function<void(const dl_phdr_info&)>& visit);

// dlsym and dlopen, which leave no message for the program's next dlerror. The second loads
// nothing, and waits for any load that is under way.
void* LookUp(void* scope, const char* name) noexcept;
void* OpenLoaded(const char* path) noexcept;

inline std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace libprof
