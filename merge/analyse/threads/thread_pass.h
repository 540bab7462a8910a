#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/thread_summary.h"
#include "merge/read/read_context.h"

namespace libprof {

// Reads the ranks' samples, parallel regions and page faults, once their other tracks are filled
// in. The samples go onto the tracks. The leader gets what needs no replay, and no names yet.
ThreadSummary ReadThreads(const Job& job, Dependencies& found, Losses& losses);

}  // namespace libprof
