#pragma once

#include "merge/api/passes.h"
#include "merge/history/record.h"

namespace libprof {

inline constexpr size_t kMaxTimedRegions = 100;

// The run, its step if it has one, and its longest regions. `run_ns` has each rank's time, if that
// is known. It reads the activities of the ranks that used a GPU again.
std::vector<Timed> MeasureTimings(const Run& run, const Results& results,
                                  const std::vector<std::optional<int64_t>>& run_ns,
                                  Executor& executor);

}  // namespace libprof
