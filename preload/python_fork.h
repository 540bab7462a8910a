#pragma once

namespace libprof {

// From 3.12 on, Python warns at a fork if the kernel counts more than one thread in the process.
// Ours hold no lock that a child needs, so they are left out of that count. It does nothing in any
// other program. Any thread may call.
void HideOwnThreadsFromPython() noexcept;

}  // namespace libprof
