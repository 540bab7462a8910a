// What the kernel tells the sampler of the process's threads. Its descriptors are in a table of its
// own, so they take none of the job's. All calls are raw, since sanitizers and I/O tools keep books
// by a descriptor's number.
//
// Threads: the sampler's alone.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "collector/clock.h"
#include "collector/task_file.h"

namespace libprof::sampling {

inline clockid_t CpuClockOf(pid_t thread) {
  constexpr uint32_t kExactAndPerThread = 6;
  return static_cast<clockid_t>(~static_cast<uint32_t>(thread) << 3 | kExactAndPerThread);
}

// Returns nothing if the thread has ended.
inline std::optional<int64_t> ThreadCpuNs(pid_t thread) { return ReadClockNs(CpuClockOf(thread)); }

// Where a thread sleeps.
struct Sleep {
  int64_t call = -1;  // The system call's number. Below 0 if it is in none, as in a page fault.
  std::array<uint64_t, 6> arguments{};
  uint64_t stack_pointer = 0;
  uint64_t program_counter = 0;
};

class Task {
 public:
  explicit Task(pid_t thread);

  // Its time on a queue for a CPU, up to when it last got one. 0 if the kernel does not count it.
  int64_t QueuedNs() noexcept;
  // Returns nothing if the thread is running or runnable. If the kernel does not show where the
  // thread sleeps, the result has no call and no addresses.
  std::optional<Sleep> ReadSleep() noexcept;
  // The file that a descriptor leads to, or that the sleep is on. Empty for all else, such as a
  // socket, a terminal or a lock.
  std::string FileOf(int descriptor) const;
  std::string FileOf(const Sleep& sleep) const;
  // As "0-3,8".
  std::string AllowedCpus() const;

 private:
  std::string LinkOf(int descriptor) const;

  const pid_t thread_;
  const std::string folder_;
  TaskFile schedstat_;
  TaskFile syscall_;
  TaskFile stat_;
};

}  // namespace libprof::sampling
