// The library's messages, on standard error. Any thread may call; none of these throws, changes
// errno or raises a signal.
#pragma once

#include <string_view>

namespace libprof::log {

void Debug(std::string_view message) noexcept;
void Info(std::string_view message) noexcept;
void Warn(std::string_view message) noexcept;

// For a failure to record. Only a process's first is printed: the rest mostly follow from it.
void WarnOnce(std::string_view message) noexcept;

}  // namespace libprof::log
