// What frameworks counted inside their own pools of GPU memory. Sizes are in bytes.
#pragma once

#include "merge/analyse/memory/growth.h"
#include "merge/read/usage_file.h"

namespace libprof {

// One framework's, on one GPU.
struct PoolMemory {
  struct Refusal {
    int64_t at_ns = 0;
    uint64_t bytes = 0;
    uint64_t allocated = 0;
  };

  std::string framework;
  uint32_t device = 0;  // The rank's ordinal.
  uint64_t peak = 0;
  int64_t peak_ns = 0;  // Of the first reading after it.
  std::optional<uint64_t> peak_reserved;
  std::optional<uint64_t> limit;
  uint64_t last_allocated = 0;
  uint64_t last_unused = 0;  // What it had reserved and not handed out.
  Growth growth;
  uint64_t refusals = 0;
  std::optional<Refusal> last_refusal;
  OutOfMemory out_of_memory = OutOfMemory::kNo;
  std::vector<Level> curve;
};

// In order of framework and device. The curves have about that many points.
std::vector<PoolMemory> MeasurePools(const RankTrace& rank, const PoolUsage& usage, size_t points,
                                     const Steps& steps);

}  // namespace libprof
