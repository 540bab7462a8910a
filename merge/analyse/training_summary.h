// Where a training job's steps spend their time.
#pragma once

#include <array>
#include <map>

#include "merge/base/pack.h"
#include "merge/symbols/source.h"
#include "proto/training.h"

namespace libprof {

// One rank's time in one phase, less that of the phases inside it.
struct PhaseTime {
  uint64_t count = 0;
  int64_t time_ns = 0;
  int64_t wait_ns = 0;     // The part that is waiting for other ranks, or for its GPU.
  int64_t warm_up_ns = 0;  // The part in the slow first steps.

  int64_t OwnNs() const { return time_ns - wait_ns; }
};

struct RankPhases {
  uint64_t steps = 0;
  int64_t steps_ns = 0;
  std::array<PhaseTime, kPhaseNames.size()> phases{};
  Source loader;  // The line at which it waited longest for data, if samples fell there.

  const PhaseTime& operator[](Phase phase) const { return phases.at(static_cast<size_t>(phase)); }
};
LIBPROF_PACK(RankPhases, steps, steps_ns, phases, loader)

struct TrainingSummary {
  std::map<uint32_t, RankPhases> ranks;  // Those that have any step or phase.
  int64_t set_up_ns = 0;  // From the first trace's start to the first step, if that is left out.

  const RankPhases& Of(uint32_t rank) const {
    static const RankPhases none;
    const auto found = ranks.find(rank);
    return found != ranks.end() ? found->second : none;
  }
};
LIBPROF_PACK(TrainingSummary, ranks, set_up_ns)

}  // namespace libprof
