#pragma once

#include "merge/analyse/activity_summary.h"
#include "merge/analyse/dependencies.h"
#include "merge/read/read_context.h"

namespace libprof {

struct ActivityResults {
  ActivitySummary summary;
  std::map<uint32_t, int64_t> gpu_compute_ns;  // As in Analysis.
  Losses losses;
};

// Reads the run's NVTX, CUDA, NCCL and samples, after its MPI calls. It adds their tracks' totals,
// lists and waits to `found`, and the leader gets the results.
ActivityResults ReadActivities(const Job& job, Dependencies& found, WaitSorter& waits);

}  // namespace libprof
