#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// Fills in the samples' tables, and completes the threads'. The efficiency must be known.
void TabulateThreads(const Run& run, const Profile& profile, const Samples& samples,
                     SourceNames& names, Analysis& analysis);

}  // namespace libprof
