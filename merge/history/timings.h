#pragma once

#include "merge/analyse/analysis.h"
#include "merge/history/record.h"

namespace libprof {

inline constexpr size_t kMaxTimedRegions = 100;

// The run, its step if it has one, and its longest regions. `run_ns` has each rank's time, if that
// is known. It reads the activities of the ranks that used a GPU again.
std::vector<Timed> MeasureTimings(const Run& run, const Analysis& analysis,
                                  const std::vector<std::optional<int64_t>>& run_ns,
                                  ReadContext& context);

}  // namespace libprof
