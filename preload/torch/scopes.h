// Follows what PyTorch computes: its RecordFunction scopes, autograd, and torch.save.
#pragma once

#include "preload/torch/library.h"

namespace libprof::torch {

// False if this release does not fit.
bool WrapScopes(Library& library);

// After that, before the program has begun to compute. `with_ops` records its operators too.
void WatchScopes(bool with_ops);

}  // namespace libprof::torch
