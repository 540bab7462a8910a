// The passes over a run that each question needs, in their order.
#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/summary.h"
#include "merge/match/sweep.h"

namespace libprof {

struct AnalysisOptions {
  // The NVTX range that marks a step. Empty: they are found from the calls.
  std::string step_range;
  bool needs_chart = false;
  Selection part;
  std::string region;  // An NVTX range, to which that is narrowed further. Empty for none.
  std::optional<Scenario> scenario;

  bool IsNarrowed() const { return !part.ranks.IsAll() || part.HasWindow() || !region.empty(); }
};

struct Results {
  Summary summary;
  Sequences sequences;
};

// The whole analysis. The leader gets the results, and `found` is left with each process's waits.
// `also`, if there is one, sees every slice and edge of MPI's on the way.
Results RunAllPasses(const Job& job, const AnalysisOptions& options, SourceNames& names,
                     Dependencies& found, Reducer* also);

// Only as much as fills in the waits of `found`, for a run whose summary is known. With a `part`,
// those of calls outside it may be missing or wrong.
void FindWaits(const Job& job, const Summary& summary, Dependencies& found,
               const std::vector<Reducer*>& also, const std::optional<Interval>& part);

}  // namespace libprof
