#pragma once

#include <functional>
#include <memory>

#include "merge/base/scratch_log.h"
#include "merge/match/nccl_operation.h"
#include "merge/read/run.h"

namespace libprof {

// The NCCL operations of a run, in a list for each index into Run::ranks. They are found a rank at
// a time, and matched across the ranks.
using NcclLog = ScratchLog<NcclOperation>;

// By a pass of its own over the ranks that used NCCL.
std::unique_ptr<NcclLog> ReadNcclLog(const Run& run,
                                     const std::function<void(double)>& on_progress);

}  // namespace libprof
