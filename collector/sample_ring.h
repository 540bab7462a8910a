#pragma once

#include <sys/types.h>

#include <string>

#include "collector/stack_unwinder.h"

struct perf_event_mmap_page;

namespace libprof {

// The kernel's samples of one thread: its registers and the top of its stack, taken on its CPU time
// in user mode. No signal is involved, and no descriptor is held.
class SampleRing {
 public:
  // How many it has room for.
  static constexpr uint64_t kCapacity = 15;

  struct Sample {
    uint64_t monotonic_ns = 0;
    StackCopy stack;
  };

  // Throws std::system_error.
  SampleRing(pid_t thread, uint64_t period_ns);
  SampleRing(const SampleRing&) = delete;
  SampleRing& operator=(const SampleRing&) = delete;
  ~SampleRing();

  // False if there is none. The stack's bytes are in `memory`. Adds to `lost` those that there had
  // been no room for.
  bool Take(Sample& sample, std::string& memory, uint64_t& lost);

 private:
  void Copy(uint64_t offset, size_t bytes, void* out) const;

  perf_event_mmap_page* page_;
};

}  // namespace libprof
