#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// The NVTX ranges that take longer on some ranks than on the others that have them. The leader gets
// them.
std::vector<UnevenRange> FindUnevenRanges(const Job& job, const Dependencies& found);

}  // namespace libprof
