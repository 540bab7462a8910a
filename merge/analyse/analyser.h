#pragma once

#include "merge/analyse/efficiency.h"
#include "merge/analyse/first_pass.h"

namespace libprof {

struct AnalysisOptions {
  // The NVTX range that marks a step. Empty: they are found from the calls.
  std::string step_range;
  bool chart = false;
  Team* team = &Team::Alone();  // That shares the first pass.
};

// Takes the second pass. `first` must have been shown the activities, and have filled `found`.
Analysis MakeAnalysis(const Run& run, ReadContext& context, SourceNames& names, FirstPass& first,
                      std::unique_ptr<Dependencies> found,
                      const std::vector<std::optional<WorkingTime>>& working,
                      const AnalysisOptions& options);

}  // namespace libprof
