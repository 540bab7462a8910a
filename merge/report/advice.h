// Formats the advice on what to do about a finding.
#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// How much shorter the run would be with it fixed, after a space. Empty for a hotspot.
std::string GainText(const Analysis& analysis, const Finding& finding);

// What to try. Empty where the finding's own text says it.
std::string AdviceText(const Analysis& analysis, const Finding& finding);

}  // namespace libprof
