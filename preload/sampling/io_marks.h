// A thread that copies to or from the page cache is running, in the kernel, where an unprivileged
// sampler sees nothing of it. So the calls that read and write are wrapped, and leave a mark for as
// long as they last. They read no clock and record nothing, and so are safe in a signal handler.
#pragma once

#include <sys/types.h>

#include <optional>

#include "preload/late_hooks.h"
#include "preload/sampling/unwinder.h"

namespace libprof::sampling {

const HookProvider& IoHookProvider();

struct IoCall {
  uint64_t serial = 0;  // Differs from one of the thread's calls to the next.
  int descriptor = -1;
  Registers caller;
};

// These two are for the sampler. Nothing if the thread is in no such call.
std::optional<IoCall> FindIoCall(pid_t thread) noexcept;
// Frees the marks of threads that have ended.
void SweepIoMarks() noexcept;

}  // namespace libprof::sampling
