#pragma once

#include "merge/analyse/status/ledger.h"
#include "merge/analyse/status/status.h"

namespace libprof {

// Deals the messages that were sent and not received to the receives that are open, sets
// Operation::has_partner in `status`, and adds the near misses. `ledgers` is as Run::ranks.
void MatchInFlight(const Run& run, const std::vector<Ledger>& ledgers, Status& status);

}  // namespace libprof
