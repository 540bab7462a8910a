#pragma once

#include "merge/analyse/status/status.h"

namespace libprof {

// Sets RankStatus::nccl and Status::nccl_absent, from the operations that each member has enqueued.
// The ranks' lives must be set.
void FindNcclWaits(const Run& run, ReadContext& context, Status& status);

}  // namespace libprof
