#pragma once

#include "merge/analyse/dependencies.h"

namespace libprof {

// NVTX ranges that may mark steps, as the Catalog's texts. Each comes several times, and those
// times cover much of the run.
struct RepeatedRanges {
  std::optional<uint32_t> called_step;  // Or iteration, or the like.
  std::optional<uint32_t> longest;      // In all.
};

// Of the first rank that is shown and has ranges. All processes get them.
RepeatedRanges FindRepeatedRanges(const Job& job, const Dependencies& found);

}  // namespace libprof
