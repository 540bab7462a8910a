#pragma once

#include "merge/analyse/status/mpi_state.h"
#include "merge/analyse/status/status.h"

namespace libprof {

// Assigns the messages that were sent and not received to the receives that are open. It sets
// OpenOperation::has_partner in `status`, and adds a finding for each near miss, such as a wrong
// tag. `mpi_states` has an entry for each of Run::ranks.
void MatchInFlight(const Run& run, const std::vector<MpiState>& mpi_states, Status& status);

}  // namespace libprof
