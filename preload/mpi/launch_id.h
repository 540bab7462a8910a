#pragma once

#include "proto/messages.h"

namespace libprof::mpi {

// Sets the launch id and, in a process that was `spawned`, the world's number, from what the
// launcher left. All processes of one launch work out the same id. Launches that overlap in time
// get different ones; a later launch may repeat an earlier one's.
void IdentifyLaunch(ProcessInfo& process, bool spawned);

}  // namespace libprof::mpi
