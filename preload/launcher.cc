// Runs when the library is loaded, and names it in the variables by which CUDA, NVTX and NCCL load
// a tool. In a launcher it also makes the paths that the ranks inherit absolute, since they may
// start in another folder, and has the launcher pass the preload and the settings to other nodes.
//
// This is done here and not in `prof run`, so that it also holds for a launcher in a job script.

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

#include "collector/guards.h"
#include "collector/host.h"
#include "preload/launch/exclusion.h"
#include "preload/launch/hydra.h"
#include "preload/launch/identity.h"
#include "preload/launch/mvapich.h"
#include "preload/launch/open_mpi.h"
#include "preload/launch/slurm.h"
#include "preload/process.h"
#include "proto/settings.h"

namespace libprof::launch {
namespace {

namespace fs = std::filesystem;

// Any address of ours finds our file.
constexpr char kInLibrary = 0;

// Set for a launcher that starts again, to its pid.
constexpr const char* kRestartVariable = "LIBPROF_RESTARTED";

// Puts the library first, by an absolute path where it had a relative one. Returns that entry,
// which is empty if the library came by another route than LD_PRELOAD.
std::string SettlePreload(const fs::path& library) {
  Words entries = Split(Environment("LD_PRELOAD"), ": ");
  const auto own = std::ranges::find_if(entries, [&](const std::string& path) {
    return fs::path(path).filename() == library.filename();
  });
  if (own == entries.end()) return "";
  std::string entry = *own;
  const std::string absolute = fs::absolute(library);
  if (entry == library && absolute.find_first_of(": ") == std::string::npos) entry = absolute;
  entries.erase(own);
  std::string list = entry;
  for (const std::string& other : entries) list += ":" + other;
  setenv("LD_PRELOAD", list.c_str(), 1);
  return entry;
}

// Not by the name setenv: bash has its own, which must not run before its main does.
void OfferInjection() {
  const auto set = reinterpret_cast<decltype(&setenv)>(dlsym(RTLD_NEXT, "setenv"));
  Dl_info self{};
  std::error_code error;
  if (set == nullptr || dladdr(&kInLibrary, &self) == 0) return;
  const fs::path library = fs::absolute(self.dli_fname, error);
  for (const char* variable : InjectionVariables()) {
    if (!error && Environment(variable).empty()) set(variable, library.c_str(), 1);
  }
}

// Also sets those that are ours. None if the library came by another route than LD_PRELOAD.
Variables VariablesToForward(Launcher launcher) {
  Dl_info self{};
  if (dladdr(&kInLibrary, &self) == 0) return {};
  const fs::path library = self.dli_fname;
  const std::string entry = SettlePreload(library);
  const bool has_directory = !Environment(kDirSetting.variable).empty();
  setenv(kDirSetting.variable, fs::absolute(kDirSetting.Read()).c_str(), 1);
  if (entry.empty()) return {};

  Variables variables;
  const auto add = [&](const char* name, const std::string& own_entry, bool is_ours) {
    const std::string value = Environment(name);
    if (!value.empty())
      variables.push_back({name, value, own_entry, is_ours || value == own_entry});
  };
  add("LD_PRELOAD", entry, false);
  for (const std::string& folder : Split(Environment("LD_LIBRARY_PATH"), ":")) {
    if (entry != library.filename() || fs::path(folder) / entry != library) continue;
    add("LD_LIBRARY_PATH", folder, false);
    break;
  }
  for (const Setting* setting : kSettings)
    add(setting->variable, "", setting == &kDirSetting && !has_directory);
  add(kExcludeVariable, "", false);
  add(kInvocationVariable, "", true);
  if (NameLaunch(launcher)) add(kLaunchVariable, "", true);
  // A rank sets these itself, but later than the constructors of the program's libraries run.
  for (const char* variable : InjectionVariables()) {
    if (process::IsOurs(variable)) add(variable, "", true);
  }
  return variables;
}

// Every MPI has an mpirun, and sites copy and wrap them, so one is told by what it is made of.
std::optional<Launcher> LauncherOf(const Words& words) {
  const std::string_view name = program_invocation_short_name;
  if (IsOpenMpiLauncher()) return Launcher::kOpenMpi;
  if (IsSlurmLauncher()) return Launcher::kSlurm;
  if (IsHydra(words)) return Launcher::kHydra;
  if (name.starts_with("mpirun_rsh")) return Launcher::kMvapich;
  if (!IsLauncher(name)) return std::nullopt;
  return name == "mpiexec_mpt" || (name == "mpirun" && !Environment("MPT_VERSION").empty())
             ? Launcher::kMpt
             : Launcher::kOther;
}

// Those that are not named here pass on the whole environment.
void Forward(Launcher launcher, Words& words) {
  const Variables variables = VariablesToForward(launcher);
  // One option alone is no launch, but asks for help or the version.
  if (variables.empty() || words.size() < 2 || (words.size() == 2 && words[1].starts_with('-')))
    return;
  if (launcher == Launcher::kHydra) ForwardByHydra(words, variables);
  if (launcher == Launcher::kMvapich) ForwardByMvapich(words, variables);
  if (launcher == Launcher::kOpenMpi) ForwardByOpenMpi(variables);
  if (launcher == Launcher::kSlurm) ForwardBySlurm(variables);
}

// A constructor cannot lengthen the command line that main will get.
void StartAgain(Words& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  // The name that it was started by, which process lists show.
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  std::error_code error;
  if (path != nullptr && fs::equivalent(path, "/proc/self/exe", error)) {
    setenv(kRestartVariable, std::to_string(getpid()).c_str(), 1);
    execv(path, pointers.data());
    unsetenv(kRestartVariable);
  }
  WarnOfUnforwarded(
      "the launcher could not be started again with more options",
      "Set LD_PRELOAD on the ranks instead, as in `mpirun env LD_PRELOAD=... ./app`.");
}

// glibc gives a constructor the arguments of main.
[[gnu::constructor]] void PrepareLaunch(int argc, char** argv) noexcept {
  const ErrnoGuard errno_guard;
  try {
    LeaveIfExcluded(argv);
    OfferInjection();
    const Words given(argv, argv + argc);
    const std::optional<Launcher> launcher = argc > 0 ? LauncherOf(given) : std::nullopt;
    if (!launcher) return;
    const bool restarted = Environment(kRestartVariable) == std::to_string(getpid());
    unsetenv(kRestartVariable);
    if (restarted) return;
    Words words = given;
    Forward(*launcher, words);
    if (words != given) StartAgain(words);
  } catch (const std::exception& error) {
    // There is no working directory, or no /proc.
    WarnOfUnforwarded(error.what(), "Use absolute paths, and set LD_PRELOAD on the ranks.");
  }
}

}  // namespace
}  // namespace libprof::launch
