// Formats the findings of an Analysis, for the text, the JSON and the page alike.
#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// One for each of the findings, of a few sentences: its place, cause and gain.
std::vector<std::string> FindingTexts(const Run& run, const Analysis& analysis);

// "40% of the run", for its time.
std::string ShareText(const Analysis& analysis, const Finding& finding);

// "85% is in write_output on rank 0". Empty if that is not known.
std::string StepExtraText(const Run& run, const StepExtra& extra);

// What to say where there is no finding.
std::string NoFindingText(const Analysis& analysis);

// What the findings cannot see in this run, and how to let them.
std::vector<std::string> FindingNotes(const Run& run, const Analysis& analysis);

// The run's ranks for indices into Run::ranks.
std::vector<uint32_t> RanksAt(const Run& run, const std::vector<uint32_t>& indices);

}  // namespace libprof
