// What the operating system says about this process and its host.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace libprof {

// At most the first 64 KiB; empty if the file cannot be read.
std::string ReadSmallFile(const std::string& path);

// Empty if the variable is not set.
std::string Environment(const std::string& name);

std::string HostName();
std::vector<std::string> CommandOf(pid_t pid);
pid_t ParentOf(pid_t pid);  // 0 if unknown.
uint64_t RandomId() noexcept;

}  // namespace libprof
