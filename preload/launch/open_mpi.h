// Open MPI passes on only the variables that it is told to, in any of several ways and files. So we
// read none of them, and add ours to the environment that the launcher has worked out for each
// program.
#pragma once

#include "preload/launch/variables.h"

namespace libprof::launch {

// Whether this process is its launcher, of any version and under any name.
bool IsOpenMpiLauncher();

// Before the launcher's main.
void ForwardByOpenMpi(Variables variables);

}  // namespace libprof::launch
