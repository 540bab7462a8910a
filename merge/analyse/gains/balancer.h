#pragma once

#include "merge/analyse/analysis.h"
#include "merge/analyse/gains/graph.h"

namespace libprof {

// How large a change is, in what was replayed and in the whole run.
struct Extent {
  double replayed = 0;
  double whole = 0;
};

// Moves work between the ranks' main threads, and between their streams, for an edit that is no
// kScale. `parts_ns` has the time of each span that the edit is about, and `lengths_ns` is changed.
Extent Rebalance(const Graph& graph, const Profile& profile, const Analysis& analysis,
                 const Change::Edit& edit, std::vector<double> parts_ns,
                 std::vector<double>& lengths_ns);

}  // namespace libprof
