#pragma once

#include "merge/model/run.h"

namespace libprof {

// Gives the processes of spawned worlds ranks after the first world's, and works out which rank
// each peer across a spawn is. `run.ranks` must be in order of world and rank.
void JoinWorlds(Run& run);

}  // namespace libprof
