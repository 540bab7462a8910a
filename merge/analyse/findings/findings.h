#pragma once

#include "merge/analyse/analysis.h"
#include "merge/analyse/change.h"

namespace libprof {

// Fills in the few things whose fixes would gain most, and the whole that they are parts of. The
// rest of `analysis` must be filled in.
void MakeFindings(const Profile& profile, const Samples& samples, const Predict& predict,
                  const std::vector<Intervals>& loading, Analysis& analysis);

}  // namespace libprof
