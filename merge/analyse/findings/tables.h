// The parts of an Analysis that are sums over the Profile.
#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// Analysis::sites and functions, and the ranks' time in collectives.
void TabulateCalls(const Profile& profile, Analysis& analysis);
// Analysis::causes, and the ranks' own.
void TabulateCauses(const Profile& profile, Analysis& analysis);
// Analysis::critical_path and location_totals, and the ranks' time on it.
void TabulateCriticalPath(const Profile& profile, Analysis& analysis);
// Analysis::paths and sampled. `site_ns` has the time of each of the Catalog's sites.
void TabulatePaths(const std::vector<int64_t>& site_ns, const Samples& samples,
                   const Catalog& catalog, SourceNames& names, Analysis& analysis);

}  // namespace libprof
