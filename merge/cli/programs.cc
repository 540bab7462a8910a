#include "merge/cli/programs.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <sstream>

#include "merge/base/error.h"

namespace libprof {
namespace {

std::filesystem::path OwnFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

}  // namespace

std::filesystem::path FindLibrary() {
  std::filesystem::path library = OwnFolder().parent_path() / "lib" / "libprof.so";
  if (!std::filesystem::exists(library))
    throw Error(Show(library) +
                " is missing.\nKeep prof and the library in bin/ and lib/ of one folder.");
  return library;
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
