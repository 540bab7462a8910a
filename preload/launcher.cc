// Runs when the library is loaded, and names it in the variables by which CUDA, NVTX and NCCL load
// a tool. In a launcher it also makes the paths that the ranks inherit absolute, since they may
// start in another folder, and has the launcher pass the preload and the settings to other nodes.
//
// This is done here and not in `prof run`, so that it also holds for a launcher in a job script.

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/launch/hydra.h"
#include "preload/launch/open_mpi.h"
#include "preload/launch/slurm.h"
#include "preload/modules.h"
#include "preload/process.h"
#include "proto/settings.h"

namespace libprof::launch {
namespace {

namespace fs = std::filesystem;

// Any address of ours finds our file.
constexpr char kInLibrary = 0;

void MakePreloadAbsolute() {
  constexpr const char* kSeparators = ": ";
  const char* variable = std::getenv("LD_PRELOAD");
  Dl_info self{};
  if (variable == nullptr || dladdr(&kInLibrary, &self) == 0) return;
  const std::string absolute = fs::absolute(self.dli_fname);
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

// None if the library came by another route than LD_PRELOAD.
Variables VariablesToForward() {
  Dl_info self{};
  if (dladdr(&kInLibrary, &self) == 0) return {};
  const fs::path library = self.dli_fname;
  const Words preloads = Split(Environment("LD_PRELOAD"), ": ");
  const auto entry = std::ranges::find_if(preloads, [&](const std::string& path) {
    return fs::path(path).filename() == library.filename();
  });
  if (entry == preloads.end()) return {};

  Variables variables{{"LD_PRELOAD", *entry}};
  if (*entry == library.filename()) {
    for (const std::string& folder : Split(Environment("LD_LIBRARY_PATH"), ":")) {
      if (fs::path(folder) / *entry != library) continue;
      variables.push_back({"LD_LIBRARY_PATH", folder});
      break;
    }
  }
  for (const Setting* setting : kSettings) {
    if (!Environment(setting->variable).empty()) variables.push_back({setting->variable});
  }
  if (!Environment(kInvocationVariable).empty()) variables.push_back({kInvocationVariable});
  // A rank sets these itself, but later than the constructors of the program's libraries run.
  for (const char* variable : InjectionVariables()) {
    if (process::IsOurs(variable)) variables.push_back({variable});
  }
  return variables;
}

// Each of these changes nothing the second time, so the launcher starts again at most once.
void Forward(Words& words) {
  const Variables variables = VariablesToForward();
  const auto asks = [&](size_t at) {
    return Has({"h", "help", "V", "version"}, OptionName(words[at]));
  };
  if (variables.empty() || words.size() < 2 || asks(1)) return;

  // Every MPI has an mpirun, so it is told by what it is made of. That of Open MPI 5 only starts
  // prterun.
  const fs::path program = fs::read_symlink("/proc/self/exe");
  const auto links = [](const char* symbol) { return LookUp(RTLD_DEFAULT, symbol) != nullptr; };
  if (links("orte_init") || links("prte_init_util")) {
    ForwardByOpenMpi(words, variables, {program.parent_path().parent_path(), !links("orte_init")});
  } else if (program.filename().string().find("hydra") != std::string::npos) {
    ForwardByHydra(words, variables);
  } else if (program.filename() == "srun") {
    ForwardBySlurm(words, variables);
  }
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
    execv(path, pointers.data());
  }
  log::Warn(
      "ranks on other nodes may not be traced: the launcher could not be told to forward "
      "LD_PRELOAD. Set it on the ranks instead, as in `mpirun env LD_PRELOAD=... ./app`.");
}

// glibc gives a constructor the arguments of main.
[[gnu::constructor]] void PrepareLaunch(int argc, char** argv) noexcept {
  const ErrnoGuard errno_guard;
  try {
    OfferInjection();
    if (!IsLauncher(program_invocation_short_name)) return;
    MakePreloadAbsolute();
    setenv(kDirSetting.variable, fs::absolute(kDirSetting.Read()).c_str(), 1);
    const Words given(argv, argv + argc);
    Words words = given;
    Forward(words);
    if (words != given) StartAgain(words);
  } catch (const std::exception& error) {
    // No working directory, or no /proc: the launcher goes on as it was.
    log::Warn(std::string("ranks in other folders or on other nodes may not be traced (") +
              error.what() + "). Use absolute paths, and set LD_PRELOAD on the ranks.");
  }
}

}  // namespace
}  // namespace libprof::launch
