// Makes text from traces and environments safe to show.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace libprof {

// Valid UTF-8 with no control characters: each offending byte becomes \xNN.
std::string Printable(std::string_view text);

// Printable, and quoted where a POSIX shell needs it to read back `word`.
std::string ShellWord(std::string_view word);

// A value past Unicode's last becomes the replacement character.
void AppendUtf8(uint32_t code_point, std::string& text);

}  // namespace libprof
