#pragma once

#include "merge/analyse/status/mpi_state.h"
#include "merge/analyse/status/status.h"

namespace libprof {

// Deals the messages that were sent and not received to the receives that are open, sets
// Operation::has_partner in `status`, and adds the near misses. `mpi_states` is as Run::ranks.
void MatchInFlight(const Run& run, const std::vector<MpiState>& mpi_states, Status& status);

}  // namespace libprof
