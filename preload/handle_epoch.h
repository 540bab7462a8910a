#pragma once

#include <atomic>
#include <cstdint>

namespace libprof {

// Advancing it takes every MPI thread off its fast path: when a handle or an address may have come
// to mean something else, and when recording pauses or resumes.
[[gnu::visibility("hidden")]] inline std::atomic<uint64_t> handle_epoch = 1;

}  // namespace libprof
