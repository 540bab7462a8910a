// Findings on the waiting for which no particular rank is to blame. `rest_ns` is that waiting: all
// of the run's, less what `findings` already explain.
#pragma once

#include "merge/analyse/findings/section_times.h"

namespace libprof {

// Adds a kPipeline finding if ranks would still wait for each other's messages with equal work, no
// noise and calls that cost nothing. Returns the waiting that it explains, or 0.
int64_t AddPipeline(const Evidence& evidence, int64_t rest_ns, std::vector<Finding>& findings);

// Adds a kWaiting finding, for a delay that is now on one rank and now on another. It is placed in
// the section where most of the unexplained waiting began.
void AddMovingDelay(const Evidence& evidence, const SectionTimes& section_times, int64_t rest_ns,
                    std::vector<Finding>& findings);

}  // namespace libprof
