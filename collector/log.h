// The library's messages, on standard error. Any thread may call; none of these throws, changes
// errno or raises a signal.
#pragma once

#include <string>
#include <string_view>

namespace libprof::log {

void Debug(std::string_view message) noexcept;
void Info(std::string_view message) noexcept;
void Warn(std::string_view message) noexcept;

// For a failure to record. Only a process's first is printed: the rest mostly follow from it.
void WarnOnce(std::string_view message) noexcept;

// WarnOnce, for a fault of the log directory, which a job's processes mostly meet together. The one
// that creates the link named to ShareWarnings prints. Where none can, each host's first rank does.
void WarnOnceInJob(std::string_view message) noexcept;
void ShareWarnings(const std::string& link);

}  // namespace libprof::log
