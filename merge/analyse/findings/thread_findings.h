#pragma once

#include "merge/analyse/findings/evidence.h"

namespace libprof {

// On files, cores, OpenMP, page faults and the time outside MPI's life, with their gains and in no
// order.
std::vector<Finding> FindInThreads(const Evidence& evidence);

std::optional<Finding> FindHotspot(const Analysis& analysis);

// Sorts them, and keeps the few that matter.
void KeepMainFunctions(std::vector<FunctionTime>& functions);

}  // namespace libprof
