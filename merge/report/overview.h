// What the text report and the page open with.
#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

struct NamedTime {
  std::string name;
  int64_t time_ns = 0;
};

// All ranks' time between MPI's start and its end, each counted as one thread. The parts add up to
// the whole, and none is empty.
std::vector<NamedTime> DivideTime(const Analysis& analysis);

// Which part of the run the report covers. Empty for all of it.
std::string ScopeText(const Run& run, const Analysis& analysis);

}  // namespace libprof
