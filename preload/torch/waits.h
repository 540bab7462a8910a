// The wrappers of the places where a thread waits for an operation: a c10d::Work, and the reducer
// of DistributedDataParallel.
#pragma once

#include "preload/torch/library.h"

namespace libprof::torch {

// False if this release does not fit.
bool WrapWaits(Library& library);

// For a Work that the program has yet to get. Any thread may call.
[[gnu::noinline]] void WrapWaitOf(const void* work) noexcept;

}  // namespace libprof::torch
