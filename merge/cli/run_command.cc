// `prof run`.

#include <fmt/format.h>

#include <cstdlib>

#include "merge/base/error.h"
#include "merge/cli/child.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/cli/programs.h"
#include "merge/cli/trace_watch.h"
#include "merge/name/keep_names.h"
#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// As shells have them.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

// Ours goes last: a sanitizer's runtime, for one, must come first.
void AppendToList(const char* variable, const std::string& entry) {
  const char* old = std::getenv(variable);
  setenv(variable, (old != nullptr && *old != '\0' ? old + (":" + entry) : entry).c_str(), 1);
}

// Now, rather than after the job has waited in a queue and run.
void PrepareLogDirectory() {
  const fs::path directory = fs::absolute(kDirSetting.Read());
  if (fs::exists(directory) && !fs::is_directory(directory)) {
    throw Error(
        fmt::format("{} is not a folder.\nName the log directory with --dir.", Show(directory)));
  }
  setenv(kDirSetting.variable, directory.c_str(), 1);
}

}  // namespace

void Preload() {
  const fs::path library = InstallPrefix() / "lib" / "libprof.so";
  if (!fs::exists(library)) {
    throw Error(
        fmt::format("{} is missing.\nKeep prof and the library in bin/ and lib/ of one folder.",
                    Show(library)));
  }
  if (library.string().find_first_of(":;") != std::string::npos) {
    throw Error(
        fmt::format("the loader cannot take {}, for its ':' or ';'.\nMove it to another folder.",
                    Show(library)));
  }
  // LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not.
  const bool has_space = library.string().find(' ') != std::string::npos;
  if (has_space) AppendToList("LD_LIBRARY_PATH", library.parent_path());
  AppendToList("LD_PRELOAD", has_space ? library.filename() : library);
  // The library would set these itself, but later than the constructors of the program's libraries.
  for (const char* variable : InjectionVariables()) setenv(variable, library.c_str(), 0);
}

int RunCommand(const RunOptions& options) {
  for (const auto& [variable, value] : options.settings) {
    if (!value.empty()) setenv(variable.c_str(), value.c_str(), 1);
  }
  if (const std::string mistake = WindowMistake(); !mistake.empty()) {
    PrintMessage(mistake + ".");
    return kExitUsage;
  }
  PrepareLogDirectory();
  Preload();
  const TraceWatch watch(kDirSetting.Read());
  const ChildEnd end = RunChild(options.command);
  if (end.error != 0) {
    PrintMessage(fmt::format("cannot run {}: {}.\nCheck its name and your PATH.",
                             ShellWord(options.command[0]),
                             std::generic_category().message(end.error)));
    return end.error == ENOENT ? kNotFound : kCannotExecute;
  }
  try {
    PrintWarnings(watch.Warnings(options.command, end.status == 0));
    for (const fs::path& run : watch.NewRuns()) KeepNames(run);
  } catch (const std::exception& error) {
    // The status is the command's, whatever happens here.
    PrintWarnings({fmt::format("cannot tell whether a trace was written: {}", error.what())});
  }
  return EndLike(end.status);
}

}  // namespace libprof
