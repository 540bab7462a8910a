// Parses the two files of /proc/PID whose fields are known only by their places. The caller reads
// the file, since each kind of thread has its own way to get a descriptor. Nothing here allocates.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace libprof {

// From /proc/PID/stat. "Reaped" counts are those of the children that the process has waited for.
struct ProcStat {
  char state = 0;  // As ps shows it, such as R or Z.
  pid_t parent = 0;
  bool is_forked = false;  // It has not called exec since its fork.
  uint64_t minor_faults = 0;
  uint64_t reaped_minor_faults = 0;
  uint64_t major_faults = 0;
  uint64_t reaped_major_faults = 0;
  uint64_t cpu_ns = 0;
  uint64_t reaped_cpu_ns = 0;
  uint64_t threads = 0;
  uint64_t start_ticks = 0;  // When it was created, in the kernel's ticks since the boot.
};

// Returns nothing if the text ends before the last of those fields.
std::optional<ProcStat> ParseProcStat(std::string_view text) noexcept;
uint64_t KernelTickNs() noexcept;

// From /proc/PID/statm, in bytes.
struct ProcStatm {
  uint64_t address_space = 0;
  uint64_t resident = 0;
  uint64_t shared = 0;  // The part of `resident` that is files and shared memory.
};

std::optional<ProcStatm> ParseProcStatm(std::string_view text) noexcept;

}  // namespace libprof
