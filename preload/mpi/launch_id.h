#pragma once

#include "proto/messages.h"

namespace libprof::mpi {

// A value that all processes of one launch work out alike, from what their launcher left them.
// Launches that overlap in time get different values; a later one may repeat an earlier one's.
uint64_t LaunchId(const ProcessInfo& process);

}  // namespace libprof::mpi
