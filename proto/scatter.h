#pragma once

#include <cstddef>
#include <cstdint>

namespace libprof {

// A hash for robin_map. Consecutive keys would make one long run, which every erasure would walk,
// and keys that differ only in their high half would collide.
struct Scatter {
  size_t operator()(uint64_t key) const noexcept { return key * 0x9e3779b97f4a7c15 >> 32; }
};

}  // namespace libprof
