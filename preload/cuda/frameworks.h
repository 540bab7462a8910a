// PyTorch, JAX and their like have profilers of their own, and CUPTI serves one client at a time.
// Any module that imports the functions by which one takes it counts as a framework.
#pragma once

#include <string>

#include "preload/cuda/cupti_library.h"

namespace libprof::cuda {

// Whether the process can be expected to import a framework at any time.
bool MayLoadFrameworks() noexcept;

// Has every framework loaded since the last call run `step_aside` before its profiler first changes
// anything in CUPTI. Returns whether there was one. `cupti` must last for good.
// Threads: one at a time.
bool WatchFrameworks(const Cupti& cupti, void (*step_aside)() noexcept);

// Of all that it has seen, one that takes GPU memory in large blocks and hands that out itself.
// Empty if there is none. For the same thread.
std::string_view PoolOwner();

}  // namespace libprof::cuda
