#pragma once

#include "merge/analyse/analysis.h"
#include "merge/analyse/dependencies.h"

namespace libprof {

// For a job whose framework hides its communication: the script's functions in which some ranks'
// main threads spend longer. Time inside the framework may be waiting, and is left out. Only the
// leader gets them.
std::vector<UnevenRange> FindUnevenFunctions(const Job& job, const Dependencies& found);

}  // namespace libprof
