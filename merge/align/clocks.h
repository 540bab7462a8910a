#pragma once

#include "merge/read/run.h"

namespace libprof {

// Gives every rank its TickScale, with 0 at the start of the first. Ranks that share a clock get
// one scale, so their order in time is exact. Hosts are placed by their wall clocks.
void AlignClocks(Run& run);

}  // namespace libprof
