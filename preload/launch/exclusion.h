// Keeps the preload out of prof, of the programs that LIBPROF_EXCLUDE names, and of all that they
// start. A container's runtime is the usual one: it would hand LD_PRELOAD to a loader that cannot
// see the library, or whose glibc is too old for it.
#pragma once

namespace libprof::launch {

// If this program is excluded, it starts again with an environment that no longer names the
// library. Other preloads stay. Call it from a constructor, with the arguments of main.
void LeaveIfExcluded(char** arguments);

}  // namespace libprof::launch
