#include "preload/launch/exclusion.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <vector>

#include "collector/host.h"
#include "preload/launch/variables.h"
#include "preload/modules.h"
#include "proto/settings.h"

namespace libprof::launch {
namespace {

bool NamesLibrary(const std::string& path) { return FileName(path) == "libprof.so"; }

// prof is never traced: it reaches MPI past the preload, and `prof run` decides for itself which
// launches get the library. A user's program of that name has no library beside it.
bool IsExcluded() {
  const std::string_view name = program_invocation_short_name;
  if (Has(Split(Environment(kExcludeVariable), ","), name)) return true;
  if (name != "prof") return false;
  const std::filesystem::path folder = std::filesystem::path(ProgramOf(getpid())).parent_path();
  return access((folder / "../lib/libprof.so").c_str(), F_OK) == 0;
}

// It is made anew rather than by unsetenv, of which bash has its own that must not run yet.
Words EnvironmentWith(const Words& preloads) {
  Words entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    const bool injects = name == kCudaInjection || name == kNvtxInjection || name == kNcclPlugin;
    if (name != "LD_PRELOAD" && !(injects && NamesLibrary(Environment(name))))
      entries.push_back(text);
  }
  std::string list;
  for (const std::string& preload : preloads) list += (list.empty() ? "" : ":") + preload;
  if (!list.empty()) entries.push_back("LD_PRELOAD=" + list);
  return entries;
}

}  // namespace

// Changing our own environment would not do: Go, in which Apptainer is written, reads the one that
// the kernel gave the process.
void LeaveIfExcluded(char** arguments) {
  if (!IsExcluded()) return;
  Words preloads = Split(Environment("LD_PRELOAD"), ": ");
  if (std::erase_if(preloads, NamesLibrary) == 0) return;
  // For a script, or a program that was given to the loader, the arguments are not this file's.
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  std::error_code error;
  if (path == nullptr || !std::filesystem::equivalent(path, "/proc/self/exe", error)) return;

  Words entries = EnvironmentWith(preloads);
  std::vector<char*> pointers;
  pointers.reserve(entries.size() + 1);
  for (std::string& entry : entries) pointers.push_back(entry.data());
  pointers.push_back(nullptr);
  execve(path, arguments, pointers.data());
}

}  // namespace libprof::launch
