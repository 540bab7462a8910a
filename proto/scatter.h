#pragma once

#include <cstddef>
#include <cstdint>

namespace libprof {

// Fibonacci hashing: the key's slot in a table of 2 to the power of `bits`.
[[gnu::always_inline]] inline uint64_t SlotOf(uint64_t key, int bits) noexcept {
  return key * 0x9e3779b97f4a7c15 >> (64 - bits);
}

// A hash for robin_map. Consecutive keys would make one long run, which every erasure would walk,
// and keys that differ only in their high half would collide.
struct Scatter {
  size_t operator()(uint64_t key) const noexcept { return SlotOf(key, 32); }
};

}  // namespace libprof
