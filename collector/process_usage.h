// What a Monitor reads of the processes that it watches.
#pragma once

#include <sys/resource.h>

#include <mutex>
#include <optional>

#include "collector/children_reader.h"
#include "collector/kernel_file.h"
#include "proto/usage.h"

namespace libprof {

uint64_t CpuNs(const rusage& usage);

class UsageSource {
 public:
  virtual ~UsageSource() = default;

  // Only the fields from `resident` to `preemptions`, and those of the children. One thread calls
  // these at a time.
  virtual UsageReading Read(KernelFile::Buffer& buffer) noexcept = 0;
  // Ends any thread that it has. It can still be read.
  virtual void Stop() noexcept {}
};

class OwnUsage final : public UsageSource {
 public:
  explicit OwnUsage(uint64_t interval_ns) : children_(interval_ns) {}

  UsageReading Read(KernelFile::Buffer& buffer) noexcept override;
  void Stop() noexcept override { children_.Stop(); }

 private:
  ChildrenReader children_;
  KernelFile sizes_{"/proc/self/statm"};
  KernelFile status_{"/proc/self/status"};
  uint64_t peak_ = kNoReading;
};

// Of another process and all that descend from it, together.
class TreeUsage final : public UsageSource {
 public:
  explicit TreeUsage(pid_t root) : root_(root) {}

  UsageReading Read(KernelFile::Buffer& buffer) noexcept override;
  // The kernel's last word on the root, for the readings from now on. Any thread may call.
  void End(const rusage& usage);

 private:
  const pid_t root_;
  std::mutex mutex_;  // Guards all below.
  UsageReading last_{.peak_resident = 0};
  bool ended_ = false;
};

}  // namespace libprof
