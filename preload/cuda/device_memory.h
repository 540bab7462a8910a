// Tells GPU memory from the host's, for MPI's wrappers.
#pragma once

#include <atomic>

namespace libprof::cuda {

// Set once CUDA has started, so that other programs pay one load a call.
inline constinit std::atomic<bool> is_running = false;

// Any value may be asked about. Managed memory counts as the GPU's.
[[gnu::cold]] bool IsOnDevice(const void* buffer, const void* other = nullptr) noexcept;

template <typename... Buffers>
[[gnu::always_inline]] inline bool AnyOnDevice(Buffers... buffers) noexcept {
  if (!is_running.load(std::memory_order_acquire)) [[likely]]
    return false;
  return IsOnDevice(buffers...);
}

}  // namespace libprof::cuda
