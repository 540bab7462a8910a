#pragma once

#include "merge/exec/executor.h"
#include "merge/model/run.h"

namespace libprof {

// Checks every frame, fills the catalog, and turns what is damaged or missing into warnings. Throws
// an Error if no trace is usable, or if one is of a newer format. Only the leader's `folders`
// count.
Run LoadRun(const std::vector<std::filesystem::path>& folders,
            Executor& executor = Executor::Serial());

// The same for only the end of each trace, with what was recorded there during a pause, so that the
// time that it takes does not follow the run's length. Its counts of losses mean nothing.
Run LoadEndOfRun(const std::vector<std::filesystem::path>& folders, Executor& executor);

}  // namespace libprof
