#pragma once

#include <optional>

#include "collector/kernel_file.h"
#include "proto/usage.h"

namespace libprof {

// The cgroup, of version 1 or 2, that limits a process's memory most: its own or one above it.
//
// Threads: one at a time.
class MemoryGroup {
 public:
  // `membership` is the text of /proc/self/cgroup, and `root` is where cgroups are mounted. A limit
  // of `host_total` or more is none.
  MemoryGroup(std::string_view membership, const std::string& root, uint64_t host_total);

  uint64_t limit() const { return limit_; }

  // Fills in the group's part of a reading that has its time. With no limit it reads nothing.
  void Read(UsageReading& reading, KernelFile::Buffer& buffer) noexcept;

 private:
  uint64_t limit_ = kNoReading;
  bool is_v1_ = false;
  std::optional<KernelFile> used_;
  std::optional<KernelFile> details_;
  std::optional<KernelFile> events_;
  uint64_t details_ns_ = 0;  // When they are next due.
  uint64_t cache_ = 0;
  uint64_t kills_ = kNoReading;
};

}  // namespace libprof
