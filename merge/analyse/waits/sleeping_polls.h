#pragma once

#include "merge/exec/sharding.h"
#include "merge/match/poll_loop.h"
#include "merge/symbols/source_names.h"

namespace libprof {

// Tells from the samples which loops of polls sleep and which work. It reads the calls of those
// ranks that poll at all. All processes get all.
SleepingPolls FindSleepingPolls(const Job& job, SourceNames& names);

}  // namespace libprof
