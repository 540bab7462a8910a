// srun passes on the whole environment, unless its --export, or that of the job, says otherwise. We
// do not read its command line, but stand in for the getopt_long with which it does.
#pragma once

#include "preload/launch/variables.h"

namespace libprof::launch {

// Whether this process is srun, under any name.
bool IsSlurmLauncher();

// Before the launcher's main.
void ForwardBySlurm(Variables variables);

// The list to use in place of the user's. With ALL in it, srun lets its own environment win, so a
// variable that is there only for our sake gets the list's value instead.
std::string ExtendedExport(const std::string& list, const Variables& variables);

}  // namespace libprof::launch
