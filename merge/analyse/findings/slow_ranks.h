#pragma once

#include "merge/analyse/findings/section_times.h"

namespace libprof {

// Finds slow ranks from their total compute time, for a run whose waits are not all known: events
// were dropped, some ranks have no trace, or the run did not end. If the waits that were kept
// already blame the same rank, the new finding replaces that one and keeps its location and cause.
void AddSlowRanksByTotals(const Evidence& evidence, const SectionTimes& section_times,
                          std::vector<Finding>& findings);

}  // namespace libprof
