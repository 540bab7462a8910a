// The man page and the shells' completions, from the commands' own options.
#pragma once

#include <CLI/CLI.hpp>

namespace libprof {

std::string ManPage(const CLI::App& app);
std::string BashCompletion(const CLI::App& app);
std::string ZshCompletion(const CLI::App& app);

}  // namespace libprof
