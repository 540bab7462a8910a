// Finds and starts other programs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace libprof {

// The folder above the one that holds this program.
std::filesystem::path InstallPrefix();

// Where PATH has `name`.
std::optional<std::filesystem::path> FindProgram(const std::string& name);

// Becomes `command`, so that its signals and its exit status are the command's own. Returns only if
// it could not be started, with the errno.
int Become(std::vector<std::string> command);

}  // namespace libprof
