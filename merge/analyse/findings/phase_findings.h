// Findings that a training job's phases give, or explain.
#pragma once

#include "merge/analyse/findings/evidence.h"

namespace libprof {

// Names the phase that has most of a late rank's extra time, if one does. `others` are the ranks
// that it is compared with, and are none where the delay moves.
void ExplainByPhase(const Analysis& analysis, const std::vector<uint32_t>& others,
                    Finding& finding);

// Likewise for the warm-up or the slow steps, whose extra time on one rank is `extra_ns`.
void ExplainStepsByPhase(const Analysis& analysis, int64_t extra_ns, Finding& finding);

// Loading and compiling that all ranks lose time to, and that those findings have not told.
void FindInPhases(const Evidence& evidence, std::vector<Finding>& findings);

}  // namespace libprof
