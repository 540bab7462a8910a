#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/summary.h"

namespace libprof {

// Goes back from the last track to enter MPI_Finalize, and at each wait over to the track that
// ended it. It fills in each track's segments and, for all processes, the course's path. The leader
// gets the path's time in each NVTX range.
std::vector<CriticalPath::Region> FindCriticalPath(const Job& job, Dependencies& found,
                                                   Sequences& sequences);

}  // namespace libprof
