#pragma once

#include "merge/model/run.h"

namespace libprof {

// Leaves out the traces that do not belong to the run, gives each of the rest a rank of its own,
// and sorts them by it.
void AssignRanks(Run& run);

}  // namespace libprof
