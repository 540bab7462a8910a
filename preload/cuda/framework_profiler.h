// Follows what a framework's profiler does with CUPTI, by standing between the two, to know when it
// wants CUPTI and when it has finished. Any thread may call.
#pragma once

#include <string_view>
#include <vector>

#include "preload/cuda/cupti_clock.h"

namespace libprof::cuda::framework_profiler {

// Must be called before the other functions. `make_way` is called before the framework's calls
// reach CUPTI, and must return only once the session has acted on IsActive.
void Watch(const Cupti& cupti, void (*make_way)() noexcept);

// Those of CUPTI's functions that change anything for us.
std::vector<std::string> Functions();
bool Matters(std::string_view function) noexcept;
// What a framework is to call in place of `real`. If that is another CUPTI's, it is Unfollowed.
void* StandIn(std::string_view function, void* real) noexcept;
// For a profiler whose use of CUPTI cannot be followed. It is active for good.
void Unfollowed() noexcept;

// True from the framework's first call that Matters until it has ended its profile, and our tracing
// can no longer disturb that profile.
bool IsActive() noexcept;

// What it has left behind.
bool HoldsSlot() noexcept;
CuptiClock::Reader* GivenClock() noexcept;
// Has CUPTI ask it for buffers again, if it ever did.
void RestoreBufferCallbacks() noexcept;

}  // namespace libprof::cuda::framework_profiler
