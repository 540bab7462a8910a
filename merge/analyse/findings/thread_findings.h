#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// What is worth saying, as parts of all ranks' time. It takes less where there is someone to name.
inline constexpr double kNamedShare = 0.04;
inline constexpr double kGeneralShare = 0.1;

// On files, cores, OpenMP, page faults and the time outside MPI's life, in no order.
std::vector<Finding> FindInThreads(const Profile& profile, const Samples& samples,
                                   const Analysis& analysis);

std::optional<Finding> FindHotspot(const Analysis& analysis);

// Sorts them, and keeps the few that matter.
void KeepMainFunctions(std::vector<FunctionTime>& functions);

}  // namespace libprof
