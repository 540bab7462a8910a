#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// Fills in the finding's cause, functions and file: what its ranks did more of than `others`, in
// those sections. With no others, as where the delay moves, it is what the critical path did more
// of than the mean rank. Both lists are ascending.
void ExplainExtraTime(const Profile& profile, const Samples& samples,
                      const std::vector<uint32_t>& sections, const std::vector<uint32_t>& others,
                      Finding& finding);

// The same for a rank that has no peer, such as a master: it explains all of the rank's time in
// those sections.
void ExplainOwnTime(const Profile& profile, const Samples& samples,
                    const std::vector<uint32_t>& sections, Finding& finding);

}  // namespace libprof
