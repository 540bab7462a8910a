// The run's clocks, each as it is known before any event is read.
#pragma once

#include <vector>

#include "merge/model/run.h"

namespace libprof {

// The ranks that read one clock.
struct Domain {
  std::vector<uint32_t> ranks;  // Indices into Run::ranks, ascending.
  // Follows the host's CLOCK_MONOTONIC, whatever its counter did, and starts from its time of day.
  TickScale scale;
};

// In order of their lowest ranks.
std::vector<Domain> FindDomains(const Run& run);

}  // namespace libprof
