#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/training_summary.h"

namespace libprof {

// When the first rank began its first training step, if all before that is a short set-up. All
// processes get it.
std::optional<int64_t> FindEndOfSetUp(const Job& job);

struct PhaseResults {
  std::map<uint32_t, RankPhases> ranks;
  // By rank: when it loaded data after the warm-up, in the windows that are replayed.
  std::vector<Intervals> loading;
};

// Only the leader gets them. The first steps are slow up to `warm_up_end_ns`.
PhaseResults MeasurePhases(const Job& job, const Dependencies& found, int64_t warm_up_end_ns);

}  // namespace libprof
