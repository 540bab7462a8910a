#pragma once

#include "merge/model/selection.h"
#include "merge/timeline/foreign_profile.h"
#include "merge/timeline/sink.h"

namespace libprof {

// Copies a trace of torch.profiler into a timeline, on the run's clock. Its threads become rows of
// the host's plane, and each GPU a plane. `copy` tells it from the timeline's other profiles.
void CopyTorchTrace(const ForeignProfile& profile, const RankTrace& rank,
                    const Selection& selection, uint64_t copy, TimelinePart& part);

}  // namespace libprof
