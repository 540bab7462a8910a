#pragma once

#include "merge/analyse/status/status.h"

namespace libprof {

// Fills in the rank's stacks and open ranges, from the end of its trace.
void FindStacksAndRanges(const RankTrace& trace, ReadContext& context, RankStatus& rank);

}  // namespace libprof
