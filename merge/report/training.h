// What the report says of a training job: its phases, and its framework's collectives.
#pragma once

#include "merge/analyse/summary.h"
#include "merge/report/report_json.h"

namespace libprof {

// Text sections, each after an empty line, or nothing.
std::string PhasesSection(const Run& run, const Analysis& analysis);
std::string GroupsSection(const Analysis& analysis);

// The keys phases and group_calls, and what they add to the run and the ranks.
void AddTraining(const Run& run, const Analysis& analysis, size_t most, Json& report);

// As JSON has it.
std::string_view KeyOf(Phase phase);

// The whole sentence for a finding whose cause is data loading, or whose kind is compilation.
std::string PhaseFindingText(const Run& run, const Analysis& analysis, const Finding& finding);

// The line at which such a finding's ranks ask for data. It may be empty.
const Source& LoaderOf(const Analysis& analysis, const Finding& finding);

}  // namespace libprof
