// The questions that are put to a replay, apart from those of the findings.
#pragma once

#include "merge/analyse/analysis.h"
#include "merge/analyse/change.h"

namespace libprof {

// Fills in the run's time on an ideal network, and what makes all of this run's predictions weak.
void MeasureIdealNetwork(const Profile& profile, const Predict& predict, Analysis& analysis);
std::vector<Diagnostic> CaveatsAbout(const Run& run, const Schedule& schedule,
                                     const Analysis& analysis);

// For each of the scenario's names: each rank's times in the range of that name, or nothing.
using NamedRanges = std::vector<std::vector<Intervals>>;

// `samples` must have been made with the scenario's names. Throws an Error for a name or a rank
// that the run lacks.
Prediction WhatIf(const Scenario& scenario, const NamedRanges& ranges, const Run& run,
                  const Profile& profile, const Samples& samples, const Predict& predict,
                  const Analysis& analysis);

}  // namespace libprof
