#pragma once

#include "merge/analyse/summary.h"

namespace libprof {

// Fills in the period of the slow steps, and where their extra time went: what the critical path
// was sampled in during them, beyond what it is in the other steps. The leader gets that.
void ExplainSlowSteps(const Job& job, const Dependencies& found, const Samples& samples,
                      const Sequences& sequences, Steps& steps);

}  // namespace libprof
