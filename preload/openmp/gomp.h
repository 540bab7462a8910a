#pragma once

#include "preload/late_hooks.h"

namespace libprof::openmp {

// GCC's runtime has no interface for tools, so its callers' imports are wrapped.
const HookProvider& GompHookProvider();

}  // namespace libprof::openmp
