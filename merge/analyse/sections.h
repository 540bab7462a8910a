#pragma once

#include "merge/analyse/profile.h"

namespace libprof {

// Ranks that do the same work may reach different MPI calls after it, as the ranks at the ends of a
// chain do. Comparing them location by location would show a false imbalance, so they are compared
// by sections.
//
// A location that all ranks pass equally often is a section by itself. Any other location is joined
// with the locations of that kind that it touches in the control flow. A section thus ends at the
// calls that all ranks make alike.
//
// Returns the section of each location, which is the number of one of the section's locations.
std::vector<uint32_t> FindSections(const std::vector<Location>& locations,
                                   const std::vector<Profile::Row>& rows, const RowIndex& index);

}  // namespace libprof
