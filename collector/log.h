// The library's messages, on standard error. Any thread may call; none of these throws, changes
// errno or raises a signal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace libprof::log {

void Debug(std::string_view message) noexcept;
void Info(std::string_view message) noexcept;
void Warn(std::string_view message) noexcept;

// For a failure to record. Only a process's first is printed: the rest mostly follow from it.
void WarnOnce(std::string_view message) noexcept;

// Like WarnOnce, for a fault that most processes of a job meet together, such as one of the log
// directory. Only the process that first creates a link beside the run prints the warning. Where no
// link can be created, one process on each host prints it.
void WarnOnceInJob(std::string_view message) noexcept;

// The same for a fault of another kind, whatever has been warned of before. `topic` is a word.
void WarnInJob(const char* topic, std::string_view message) noexcept;

// Says which job this process is of. Its run's folder may not be known yet.
void ShareWarnings(uint64_t launch_id, const std::string& run_folder);

}  // namespace libprof::log
