#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// The few things that cost the run most. The rest of `analysis` must be filled in.
std::vector<Finding> MakeFindings(const Profile& profile, const Samples& samples,
                                  const Analysis& analysis);

}  // namespace libprof
