// A run's index, made and held by a Team.
#pragma once

#include "merge/base/team.h"
#include "merge/read/run.h"

namespace libprof {

// As IndexRank for each of the leader's paths. The members check a share each, and the leader gets
// the ranks and the warnings.
void IndexRanks(std::vector<std::filesystem::path> paths, std::optional<uint64_t> last_bytes,
                Team& team, Run& run);

// Gives the others as much of the leader's run as a Sweep needs.
void ShareRun(Team& team, Run& run);

}  // namespace libprof
