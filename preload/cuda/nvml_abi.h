// What we use of NVML. Tests hold it against the real header.
#pragma once

#include <cstdint>

namespace libprof::cuda::abi {

inline constexpr int kNvmlNotFound = 6;
inline constexpr unsigned kNvmlUuidBytes = 96;

struct NvmlMemory {
  uint32_t version = sizeof(NvmlMemory) | 2U << 24;
  uint64_t total = 0;
  uint64_t reserved = 0;
  uint64_t free = 0;
  uint64_t used = 0;
};

struct NvmlUtilisation {
  uint32_t gpu = 0;
  uint32_t memory = 0;
};

}  // namespace libprof::cuda::abi
