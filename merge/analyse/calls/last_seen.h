#pragma once

#include "merge/analyse/call_summary.h"
#include "merge/model/run.h"
#include "merge/model/slices.h"

namespace libprof {

// Keeps `seen` true for a rank that did not finish, given each of its slices.
void NoteLastSeen(const Slice& slice, const Catalog& catalog, LastSeen& seen);

// `seen` is by rank. It forgets where a rank was if the end of its trace is not where it was.
std::optional<FirstToStop> FindFirstToStop(const Run& run, std::vector<LastSeen>& seen);

}  // namespace libprof
