// What prof prints. Results go to standard output, and all else to standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libprof {

// Throws an Error if it cannot be written.
void PrintResult(std::string_view text);

// "prof: " and the message, with its further lines indented.
void PrintMessage(std::string_view message);
void PrintWarnings(const std::vector<std::string>& warnings);

// A bar, drawn only on a terminal. It is wiped before anything else is printed, and at the end.
void ShowProgress(std::string_view stage, double fraction);
void WipeProgress();

}  // namespace libprof
