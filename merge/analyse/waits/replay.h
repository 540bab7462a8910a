// The second pass of the analysis. It goes through the waits in the order that they ended, and
// brings the two lanes of each up to that moment, so memory follows the lanes and not the time.
#pragma once

#include "merge/analyse/samples.h"
#include "merge/analyse/steps/steps.h"
#include "merge/analyse/time_chart.h"

namespace libprof {

struct LaneTimes {
  int64_t wait_ns = 0;  // For other ranks.
  int64_t gpu_wait_ns = 0;
  int64_t untraced_ns = 0;
};

struct WaitTotal {
  WaitKind kind = WaitKind::kLateSender;
  uint32_t rank = 0;  // Indices into Run::ranks.
  uint32_t caused_by = 0;
  uint64_t count = 0;
  int64_t time_ns = 0;
};

// What else is filled in on the way. The chart may be null.
struct ReplayOutputs {
  Profile& profile;
  Samples& samples;
  StepFinder& steps;
  TimeChart* chart;
};

struct Replayed {
  std::vector<LaneTimes> lanes;
  std::vector<WaitTotal> waits;  // Longest first.
};

Replayed Replay(const Run& run, const Dependencies& found, ReadContext& context,
                const ReplayOutputs& outputs);

}  // namespace libprof
