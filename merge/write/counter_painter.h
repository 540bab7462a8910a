#pragma once

#include "merge/write/selection.h"
#include "merge/write/xspace_writer.h"

namespace libprof {

// Adds a track of resident memory and one of CPU use for each chosen rank that has readings.
void PaintCounters(const Run& run, const Selection& selection, XSpaceWriter& space,
                   XPlaneWriter& host);

}  // namespace libprof
