#pragma once

#include "merge/exec/executor.h"

namespace libprof {

// Gives every rank its TickScale, with 0 at the start of the first, and sets Run::clocks. Ranks
// that share a clock get one scale, so their order in time is exact; if all do, no event is read.
//
// Otherwise a sweep finds when data crossed between the clocks, and each gets an offset and a drift
// from that. While anything runs backwards, the scales are repaired and checked again.
void AlignClocks(Run& run, Executor& executor = Executor::Serial());

}  // namespace libprof
