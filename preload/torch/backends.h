// The wrappers of torch.distributed. Every backend overrides the virtual functions of
// c10d::Backend, so their places in Gloo's table, which has symbols, hold for NCCL and all others.
#pragma once

#include "preload/torch/library.h"

namespace libprof::torch {

// False if this release does not fit. A build without torch.distributed has nothing to wrap.
bool WrapBackends(Library& library);

// The backend that the calling thread was last given by ProcessGroup::getBackend. This also wraps
// the operations of its class. Null if that cannot be done.
const void* TakeLastBackend() noexcept;

}  // namespace libprof::torch
