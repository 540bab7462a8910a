// Reads the counters of PyTorch's caching allocator. It passes them to PyTorch's profiler after
// every allocation and release, and before it raises OutOfMemoryError, whether a profiler runs or
// not. Those calls go from libc10_cuda.so to libc10.so, and so can be hooked with no knowledge of
// any layout. The mangled names hold the types, so a release that changes them is not hooked.
#pragma once

#include "preload/late_hooks.h"

namespace libprof::torch {

const HookProvider& AllocatorHookProvider();

}  // namespace libprof::torch
