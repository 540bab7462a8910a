// Times OpenMP's parallel regions, for any runtime. The members of a team write only their own
// clocks; the primary thread adds those up at the region's end and records for them all. So a
// worker needs no buffer, and its wait at the closing barrier ends with the region.
//
// Only outermost regions are timed. Nothing here throws or changes errno.
#pragma once

#include <cstdint>

#include "proto/messages.h"

namespace libprof::openmp {

class Team;

// Once the process has a trace. False if LIBPROF_OPENMP is off.
bool Start(const ClockPoint& process_start);

// If not 0, the site of the region that the thread is about to start, better than its runtime's.
[[gnu::tls_model("initial-exec")]] inline thread_local constinit uintptr_t next_site = 0;

// On the primary thread. `site` is taken for a return address. Null if the region is not timed.
Team* BeginRegion(uintptr_t site) noexcept;
void EndRegion(Team& team) noexcept;

// Around each thread's part of any region, timed or not, and around a task. `team` may be null.
void Enter(Team* team) noexcept;
void Leave() noexcept;

// The calling thread begins to wait, or to work again. The second returns whether it was waiting.
void Pause() noexcept;
bool Resume() noexcept;
// It has been waiting since then, which was not known at the time.
void Discount(uint64_t since_ticks) noexcept;

// At exit: records the totals of the calling thread's latest short regions.
void FlushOwnRegions() noexcept;

}  // namespace libprof::openmp
