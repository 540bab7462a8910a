// Where a source reports what a framework counts in its own pool of GPU memory, inside which CUDA
// sees nothing. A source may report every change, or poll: the monitor writes the latest, the
// lowest and the highest at its own pace. Reports are ignored until the process has a trace, and
// under LIBPROF_MONITOR=off.
//
// A pool is named by its framework, of which 12 characters count, and the ordinal of its GPU. Spell
// the framework as preload/cuda/frameworks.cc does: "PyTorch" or "JAX".
//
// Threads: any may call, but one at a time for one pool. Neither function changes errno.
#pragma once

#include <cstdint>
#include <string_view>

#include "collector/pool_table.h"

namespace libprof::pools {

// It takes no lock, allocates nothing and makes no system call.
void Report(std::string_view framework, uint32_t device, const PoolCounters& counters) noexcept;

// The framework has given up on a request of `bytes`, for lack of memory.
void ReportRefusal(std::string_view framework, uint32_t device, uint64_t bytes,
                   const PoolCounters& counters) noexcept;

}  // namespace libprof::pools
