#pragma once

#include <cstddef>
#include <limits>

namespace libprof {

// Moves the buffers that the user's dead processes have left on this node into their runs, and
// removes those that have been without a run for a day. It stops after `most` files. A failure
// leaves a file as it is. Any number of processes may do this at once.
void CollectLocalBuffers(size_t most = std::numeric_limits<size_t>::max());

}  // namespace libprof
