#pragma once

#include <mutex>

#include "collector/memory_group.h"
#include "collector/owned_file.h"

namespace libprof {

// Chooses the readings to keep, so that the file grows only with the logarithm of the run's length:
// all at first, and then half as many each time that kReadingsAtOnePace more have been kept. One
// with a new peak is always kept, since it may be the last.
class ReadingSieve {
 public:
  static constexpr uint64_t kReadingsAtOnePace = 4096;

  bool Keeps(const UsageReading& reading) noexcept;

 private:
  uint64_t kept_ = 0;
  uint64_t skipped_ = 0;
  std::array<uint64_t, 3> peaks_{};
  uint64_t kills_ = kNoReading;
};

// Reads the process's use of memory and processors into rank-<n>.usage. A failure to write is not
// warned of, since the trace beside it fails too; a reader sees that the readings stop early.
//
// Threads: any thread may call anything.
class Monitor {
 public:
  // Null if it is switched off, or its file cannot be made. It is never destroyed.
  static Monitor* Start(const std::string& stem, uint64_t process_id);

  // Follows TraceFile::MoveTo.
  void MoveTo(const std::string& stem) noexcept;
  // Takes a reading if one is due, and returns when the next is.
  uint64_t Poll(uint64_t now_ns) noexcept;
  // For other hosts to see.
  void Flush() noexcept;
  // Takes the last reading.
  void Finish() noexcept;

 private:
  Monitor(const std::string& stem, UsageHeader header);

  UsageReading Read() noexcept;
  void Write(UsageReading reading) noexcept;

  const uint64_t interval_ns_;
  std::mutex mutex_;  // Guards all below.
  OwnedFile file_;
  bool on_network_ = false;
  KernelFile status_{"/proc/self/status"};
  KernelFile host_{"/proc/meminfo"};
  std::optional<MemoryGroup> group_;
  KernelFile::Buffer buffer_{};
  ReadingSieve sieve_;
  uint64_t due_ns_ = 0;
};

}  // namespace libprof
