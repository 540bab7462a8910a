#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/summary.h"

namespace libprof {

// Finds the critical path: the chain of work, with no waiting in it, that determines the length of
// the run. The walk starts on the last track to enter MPI_Finalize and goes backwards in time. At
// the end of each wait it crosses to the track that caused the wait.
//
// It fills in each track's segments in `found` and, in all processes, `sequences.path`. The leader
// gets the path's time in each NVTX range.
std::vector<CriticalPath::Region> FindCriticalPath(const Job& job, Dependencies& found,
                                                   Sequences& sequences);

}  // namespace libprof
