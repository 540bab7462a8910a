#pragma once

#include <string>

#include "merge/analyse/activity_summary.h"

namespace libprof {

// The text report's sections on NVTX, the GPUs and NCCL, each after an empty line.
std::string ActivitySections(const Run& run, const ActivitySummary& summary);

}  // namespace libprof
