// Plugins, such as Python's extensions, may each bring an MPI of their own, and often one is a
// serial stub. Our names come before all of theirs, so each call is sent on to the library that its
// caller would have reached. Only one of those is traced.
#pragma once

#include <atomic>

namespace libprof::mpi {

// False if the program started with an MPI in the global scope, where every caller finds it.
inline constinit std::atomic<bool> routes_by_caller = true;

void* FindDetour(const void* site, const char* name) noexcept;

// Where a call from `site` must go instead, untraced. Null for a call of the traced library.
[[gnu::always_inline]] inline void* Detour(const void* site, const char* name) noexcept {
  if (!routes_by_caller.load(std::memory_order_relaxed)) [[likely]]
    return nullptr;
  return FindDetour(site, name);
}

// Whether any call has had one.
bool HasDetoured() noexcept;

// After a library has been unloaded. Another may come to lie at its addresses.
void ForgetCallers() noexcept;

}  // namespace libprof::mpi
