// Which part of a run the user asks about, and how much of that the traces show.
#pragma once

#include "merge/analyse/gains/what_if.h"
#include "merge/api/passes.h"

namespace libprof {

// The Catalog's text for the NVTX range that `option` names, or nothing if `wanted` is empty.
// `if_none` is the remedy for a run that has no ranges.
std::optional<uint32_t> RequireRange(const Job& job, const std::string& wanted,
                                     std::string_view option, std::string_view if_none);

Scope ScopeOf(const Job& job, const AnalysisOptions& options);

// A name that is no range's has no times.
NamedRanges RangesOf(const Job& job, const std::vector<std::string>& names);

// Says in the summary what its analysis rests on.
void NoteScope(const Run& run, const Scope& scope, Summary& summary);

}  // namespace libprof
