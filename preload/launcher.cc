// The only code that runs when the library is loaded. In a launcher it makes the paths that the
// ranks inherit absolute, since they may start in another folder. Anywhere else it does nothing.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "collector/guards.h"
#include "proto/settings.h"

namespace libprof {
namespace {

constexpr std::array<std::string_view, 8> kLaunchers{"mpirun", "mpiexec", "orterun", "prterun",
                                                     "prun",   "srun",    "aprun",   "jsrun"};

// Distributions add a suffix, as in mpirun.mpich.
bool IsLauncher(std::string_view program) {
  return std::ranges::find(kLaunchers, program.substr(0, program.find('.'))) != kLaunchers.end();
}

void MakePreloadAbsolute() {
  constexpr const char* kSeparators = ": ";
  const char* variable = std::getenv("LD_PRELOAD");
  Dl_info self{};
  if (variable == nullptr || dladdr(&kLaunchers, &self) == 0) return;
  const std::string absolute = std::filesystem::absolute(self.dli_fname);
  if (absolute.find_first_of(kSeparators) != std::string::npos) return;

  std::string list = variable;
  for (size_t at = 0; at < list.size(); ++at) {
    const size_t length = std::min(list.find_first_of(kSeparators, at), list.size()) - at;
    if (list.compare(at, length, self.dli_fname) == 0) {
      setenv("LD_PRELOAD", list.replace(at, length, absolute).c_str(), 1);
      return;
    }
    at += length;
  }
}

[[gnu::constructor]] void PrepareLaunch() noexcept {
  if (!IsLauncher(program_invocation_short_name)) return;
  const ErrnoGuard errno_guard;
  try {
    MakePreloadAbsolute();
    setenv(kDirSetting.variable, std::filesystem::absolute(kDirSetting.Read()).c_str(), 1);
  } catch (const std::exception&) {
    // No working directory to resolve against: the ranks get the paths as they were.
    return;
  }
}

}  // namespace
}  // namespace libprof
