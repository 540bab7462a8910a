#pragma once

#include "merge/analyse/status/waits.h"

namespace libprof {

// Adds the deadlocks, and the ranks that others wait for.
void AddFindings(const Waits& waits, Status& status);

}  // namespace libprof
