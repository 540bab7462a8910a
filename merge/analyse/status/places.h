#pragma once

#include "merge/analyse/status/mpi_state.h"
#include "merge/analyse/status/status.h"
#include "merge/read/members.h"

namespace libprof {

// Where each of a rank's threads is at `now_ns`, and what for. No operation has its partner yet.
std::vector<ThreadStatus> LocateThreads(const RankTrace& rank, const MpiState& mpi_state,
                                        int64_t now_ns, const Members& members,
                                        const Catalog& catalog);

}  // namespace libprof
