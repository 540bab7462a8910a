// What the program has asked of the GPU's tracing. It is kept from before CUDA starts. Any thread
// may call.
#pragma once

#include <atomic>
#include <cstdint>

namespace libprof::cuda {

inline constinit std::atomic<bool> paused_by_mpi = false;

// The latest call of cudaProfilerStart or cudaProfilerStop: twice its time, and 1 more for a stop.
inline constinit std::atomic<uint64_t> latest_profiler_call = 0;

// The calls are reported both by callbacks and by activity records, and so arrive in any order.
inline void NoteProfilerCall(bool starts, uint64_t monotonic_ns) noexcept {
  const uint64_t call = 2 * monotonic_ns + (starts ? 0 : 1);
  uint64_t latest = latest_profiler_call;
  while (latest < call && !latest_profiler_call.compare_exchange_weak(latest, call)) {
  }
}

inline bool IsProfilerStopped() noexcept { return latest_profiler_call % 2 != 0; }

}  // namespace libprof::cuda
