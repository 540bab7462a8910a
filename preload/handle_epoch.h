#pragma once

#include <atomic>
#include <cstdint>

namespace libprof {

// Each MPI thread's caches are valid only for one value of this counter. It is advanced when a
// handle or an address may have come to mean something else, and when recording pauses or resumes.
[[gnu::visibility("hidden")]] alignas(64) inline std::atomic<uint64_t> handle_epoch = 1;

}  // namespace libprof
