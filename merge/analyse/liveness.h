// Whether a rank's process is still there, and when it was last known to be.
#pragma once

#include "merge/model/run.h"

namespace libprof {

// A shorter wait says nothing: the other end may be on its way.
inline constexpr int64_t kLongWaitNs = 500'000'000;

enum class RankState : uint8_t { kRunning, kStopped, kFinished, kAborted, kDied };

struct Liveness {
  RankState state = RankState::kDied;
  std::optional<int>
      exit_status;        // If it left by exit: without MPI_Finalize or, with no MPI, in failure.
  bool failed = false;    // The second of those.
  bool presumed = false;  // Its death shows only in its silence.
  int64_t seen_ns = 0;    // Its last sign of life, on the run's clock.
  // How much later it may have died. Nothing if it has no heartbeat.
  std::optional<int64_t> slack_ns;
  std::optional<int64_t> age_ns;  // Of that sign, by this host's time of day.

  bool IsAlive() const { return state == RankState::kRunning || state == RankState::kStopped; }
  bool EndedItself() const {
    return state == RankState::kFinished || state == RankState::kAborted || exit_status;
  }
};

// As of now. The rank's clock must have been aligned.
Liveness LivenessOf(const RankTrace& rank);

}  // namespace libprof
