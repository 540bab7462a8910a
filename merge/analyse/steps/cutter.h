#pragma once

#include <functional>

#include "merge/analyse/step_times.h"
#include "merge/analyse/steps/pattern.h"

namespace libprof {

// These cut one track's slices into steps, and give each to the sink.
using StepSink = std::function<void(const StepSpan&)>;

// A step holds a round of the calls, and the work before its first.
std::unique_ptr<TrackObserver> CutByPattern(const StepPattern& pattern, StepSink sink);
// Each of a rank's ranges of that name is a step, unless it begins inside another.
std::unique_ptr<TrackObserver> CutByRange(const ScratchList<NamedSpan>& ranges, uint32_t name,
                                          StepSink sink);

}  // namespace libprof
