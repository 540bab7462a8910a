#pragma once

#include <memory>

#include "merge/exec/processes.h"

namespace libprof {

// If a launcher started several of us, those, through the launcher's own MPI. Where that cannot be
// had, the first goes on alone with a warning, and the others throw WorkerExit.
std::unique_ptr<Processes> JoinProcesses(std::vector<std::string>& warnings);

}  // namespace libprof
