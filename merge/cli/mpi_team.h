#pragma once

#include <memory>

#include "merge/base/team.h"

namespace libprof {

// The processes of `mpirun -n K prof ...`, through the launcher's MPI, which is loaded only then.
// Otherwise a team of one. If that MPI cannot be used, the first works alone after a warning, and
// the others throw Dismissed. Destroying it early, as an error does, dismisses the others.
std::unique_ptr<Team> JoinTeam();

}  // namespace libprof
