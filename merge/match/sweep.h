#pragma once

#include "merge/exec/sharding.h"
#include "merge/match/observer.h"
#include "merge/match/poll_loop.h"
#include "merge/model/intervals.h"
#include "merge/read/read_context.h"

namespace libprof {

// Shows the reducers every slice, message and collective of the run's MPI calls, in one pass. The
// ranks advance together in time, so memory follows their number and the messages in flight.
//
// With `part`, it reads only the chunks that reach into that time, and matches as after a gap.
// The leader gets the losses.
Losses Sweep(const Job& job, std::string_view stage, const std::vector<Reducer*>& reducers,
             const SleepingPolls& sleeping = {},
             const std::optional<Interval>& part = std::nullopt);

}  // namespace libprof
