#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include "proto/text.h"

namespace libprof {

// Ends a command with status 1. The message is for the user: it names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A path as messages show it.
inline std::string Show(const std::filesystem::path& path) { return ShellWord(path.string()); }

}  // namespace libprof
