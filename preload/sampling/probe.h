#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "preload/sampling/unwinder.h"

namespace libprof::sampling {

// Takes a copy of one running thread's stack, once each time that it is asked to.
//
// Threads: the sampler's alone.
class Probe {
 public:
  // There are no more at a time, so threads past that take turns.
  static constexpr size_t kMaxProbes = 8;
  static constexpr size_t kStackBytes = size_t{28} << 10;

  struct Capture {
    StackView stack;  // Valid until any probe's next capture.
    uint64_t monotonic_ns = 0;
    bool is_prompt = false;      // So soon after it was asked for that little has changed.
    bool was_in_kernel = false;  // It had to wait for the thread to leave the kernel.
    bool ran_at_once = false;    // The thread is known not to have waited for a CPU.
  };

  virtual ~Probe() = default;

  // `spread_ns`: it should let the thread run for about so long first.
  virtual void Ask(uint64_t spread_ns) = 0;
  // False if it has none yet.
  virtual bool Take(Capture& capture) = 0;
  // A thread that has run for longer with no capture is in the kernel, or blocks the signal.
  virtual uint64_t patience_ns() const = 0;
};

// These throw std::system_error. The first uses a perf event, which the thread does not notice, and
// the second a signal.
std::unique_ptr<Probe> OpenPerfProbe(pid_t thread);
std::unique_ptr<Probe> OpenTimerProbe(pid_t thread);

}  // namespace libprof::sampling
