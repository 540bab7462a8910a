#include "merge/base/programs.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <sstream>

#include "merge/base/error.h"
#include "proto/settings.h"

namespace libprof {
namespace {

std::filesystem::path OwnFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

void AddToList(const char* variable, const std::string& entry, bool first) {
  const char* value = std::getenv(variable);
  const std::string old = value != nullptr ? value : "";
  const std::string both = first ? entry + ":" + old : old + ":" + entry;
  setenv(variable, (old.empty() ? entry : both).c_str(), 1);
}

}  // namespace

std::filesystem::path FindLibrary() {
  std::filesystem::path library = OwnFolder().parent_path() / "lib" / "libprof.so";
  if (!std::filesystem::exists(library))
    throw Error(Show(library) +
                " is missing.\nKeep prof and the library in bin/ and lib/ of one folder.");
  return library;
}

void Preload() {
  const std::filesystem::path library = FindLibrary();
  if (library.string().find_first_of(":;") != std::string::npos) {
    throw Error(
        fmt::format("the loader cannot take {}, for its ':' or ';'.\nMove it to another folder.",
                    Show(library)));
  }
  // LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not.
  const bool has_space = library.string().find(' ') != std::string::npos;
  if (has_space) AddToList("LD_LIBRARY_PATH", library.parent_path(), /*first=*/false);
  // A PMPI tool that came before it would pass its calls by.
  AddToList("LD_PRELOAD", has_space ? library.filename() : library, /*first=*/true);
  // The library would set these itself, but later than the constructors of the program's libraries.
  for (const char* variable : InjectionVariables()) setenv(variable, library.c_str(), 0);
}

std::optional<std::filesystem::path> FindXprof() {
  const std::optional<std::filesystem::path> on_path = FindProgram("xprof");
  return on_path || !std::filesystem::exists(OwnFolder() / "xprof") ? on_path
                                                                    : OwnFolder() / "xprof";
}

std::optional<std::filesystem::path> FindProgram(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path program = std::filesystem::path(folder.empty() ? "." : folder) / name;
    if (access(program.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(program))
      return program;
  }
  return std::nullopt;
}

int Become(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  return errno;
}

}  // namespace libprof
