// What the operating system says about this process and its host.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace libprof {

// Empty if the file cannot be read.
std::string ReadSmallFile(const std::string& path, size_t max_bytes = size_t{64} << 10);

// Empty if the variable is not set.
std::string Environment(const std::string& name);

std::string HostName();
std::vector<pid_t> ListThreads();  // This process's, ascending.
std::string WorkingDirectoryOf(pid_t pid);
std::vector<std::string> CommandOf(pid_t pid);
pid_t ParentOf(pid_t pid);  // 0 if unknown.
// As the process was started. Empty if it was not set, or the process is another user's.
std::string InitialEnvironmentOf(pid_t pid, const std::string& name);
std::string ProgramOf(pid_t pid);
// Unlike its pid, this tells it from every other process on any host.
uint64_t IdentityOf(pid_t pid);
// How long ago this process was created, or 0 if that is not known.
uint64_t AgeNs();
uint64_t RandomId() noexcept;

}  // namespace libprof
