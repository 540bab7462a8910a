// Makes text from traces and environments safe to show.
#pragma once

#include <string>
#include <string_view>

namespace libprof {

// Valid UTF-8 with no control characters: each offending byte becomes \xNN.
std::string Printable(std::string_view text);

// Printable, and quoted where a POSIX shell needs it to read back `word`.
std::string ShellWord(std::string_view word);

}  // namespace libprof
