#pragma once

#include "merge/analyse/status/ledger.h"
#include "merge/analyse/status/status.h"
#include "merge/read/members.h"

namespace libprof {

// Where each of a rank's threads is at `now_ns`, and what for. No operation has its partner yet.
std::vector<ThreadStatus> PlaceThreads(const RankTrace& rank, const Ledger& ledger, int64_t now_ns,
                                       const Members& members, const Catalog& catalog);

}  // namespace libprof
