#pragma once

#include <functional>

#include "merge/read/run.h"

namespace libprof {

// Gives every rank its TickScale, with 0 at the start of the first, and sets Run::clocks. Ranks
// that share a clock get one scale, so their order in time is exact; if all do, no event is read.
//
// Otherwise one pass fits an offset and a drift to each clock, and a second checks them. While
// anything runs backwards, the scales are repaired and checked again. `on_progress` gets the
// fraction done of each pass.
void AlignClocks(Run& run, const std::function<void(double)>& on_progress = {});

}  // namespace libprof
