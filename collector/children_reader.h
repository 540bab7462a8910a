#pragma once

#include <mutex>

#include "collector/stoppable_thread.h"
#include "proto/usage.h"

namespace libprof {

// Reads the process's descendants on a thread that starts when it first has a child. The thread
// has descriptors of its own, and slows its pace to stay under 1% of a core after its first
// seconds.
//
// Threads: one at a time may call. It must not be destroyed before Stop.
class ChildrenReader {
 public:
  explicit ChildrenReader(uint64_t interval_ns) : interval_ns_(interval_ns) {}

  // Sets the fields of the children to the latest that are known, unless they cannot be read.
  void AddTo(UsageReading& reading) noexcept;
  void Stop() noexcept { thread_.Stop(); }

 private:
  void Run() noexcept;
  void ReadUntilStopped();

  const uint64_t interval_ns_;
  bool has_started_ = false;
  StoppableThread thread_;
  std::mutex mutex_;     // Guards the next, and is never held across a system call.
  UsageReading latest_;  // Only the fields of the children.
};

}  // namespace libprof
