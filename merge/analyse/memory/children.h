// What a rank's descendants held and used, where they have no traces of their own.
#pragma once

#include "merge/analyse/memory/growth.h"
#include "merge/read/usage_file.h"

namespace libprof {

struct ChildrenMemory {
  Diagnostic unavailable;  // If not empty, why nothing below is known.
  uint64_t count = 0;      // The most at one time.
  uint64_t peak = 0;       // In bytes, without what they share with the rank.
  int64_t peak_ns = 0;
  double mean = 0;
  uint64_t cpu_ns = 0;  // From the rank's first reading to its last.
  Growth growth;
  std::vector<Level> curve;
};

// The curve has about that many points.
ChildrenMemory MeasureChildren(const Usage& usage, size_t points, const Steps& steps = {});

}  // namespace libprof
