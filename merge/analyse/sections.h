#pragma once

#include "merge/analyse/profile.h"

namespace libprof {

// Ranks that do the same work may reach different MPI lines after it, as the ends of a chain do. So
// they are compared by sections. A location that all ranks pass equally often is a section by
// itself. The others are joined where they meet, up to the calls that all ranks make alike.
//
// Returns the section of each location, which is the number of one of its locations.
std::vector<uint32_t> FindSections(const std::vector<Location>& locations,
                                   const std::vector<Profile::Row>& rows, const RowIndex& index);

}  // namespace libprof
