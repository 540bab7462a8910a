// Hydra passes on the whole environment, unless it is told not to. It has no symbols by which to
// step in, so its command line is changed: only by words at its start, which can be nothing but
// options, and where every option up to a word is known.
#pragma once

#include "preload/launch/variables.h"

namespace libprof::launch {

// Whether this process is its mpiexec: by its name or, if that matters to the launch, by its
// content.
bool IsHydra(const Words& words);

void ForwardByHydra(Words& words, const Variables& variables);

}  // namespace libprof::launch
