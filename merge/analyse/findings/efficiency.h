#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// Of a rank, between MPI's start and its end. They cover what was dropped from the trace.
struct WorkingTime {
  int64_t wall_ns = 0;
  int64_t mpi_ns = 0;  // Summed over its threads.
};

// Fills in the ranks' traced, compute and waiting times, and Analysis::efficiency. `working` is by
// rank, and has nothing for one that made no MPI call.
void MeasureEfficiency(const Run& run, const Scope& scope,
                       const std::vector<std::optional<WorkingTime>>& working,
                       const std::vector<TrackTimes>& tracks, Analysis& analysis);

}  // namespace libprof
