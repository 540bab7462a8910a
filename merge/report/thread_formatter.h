// Formats what the threads did, and the findings on them.
#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

std::string_view NameOf(ThreadState state);

// Each takes what the sampler said, which may be nothing.
std::string WhyNoSamples(const std::string& said);
std::string WhyNoStack(const std::string& said);

// What a late rank's extra time is, after a space. Empty if that is not known.
std::string CauseText(const Finding& finding);

// For the kinds from kIo on.
std::string ThreadFindingText(const Run& run, const Analysis& analysis, const Finding& finding);

// As "0-3, 8".
std::string CpuList(const RankThreads& rank);

}  // namespace libprof
