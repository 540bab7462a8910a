#pragma once

#include <filesystem>
#include <map>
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
  uint64_t CountKillsBelow(uint64_t used, uint64_t now_ns, KernelFile::Buffer& buffer) noexcept;

  uint64_t limit_ = kNoReading;
  bool is_v1_ = false;
  std::optional<KernelFile> used_;
  std::optional<KernelFile> details_;
  std::optional<KernelFile> events_;
  uint64_t details_ns_ = 0;  // When they are next due.
  uint64_t cache_ = 0;
  uint64_t kills_ = kNoReading;

  // Of version 1.
  std::filesystem::path folder_;
  std::array<std::optional<KernelFile>, 2> refusals_;  // How often each of its limits was reached.
  uint64_t counted_refusals_ = kNoReading;
  bool was_refused_ = false;  // At the last count.
  uint64_t count_ns_ = 0;     // When the next is due.
  uint64_t last_used_ = 0;
  std::map<std::filesystem::path, uint64_t> kills_by_group_;  // A task's group may be removed.
};

}  // namespace libprof
