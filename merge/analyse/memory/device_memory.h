#pragma once

#include "merge/analyse/memory/pools.h"
#include "merge/analyse/step_times.h"
#include "merge/read/read_context.h"
#include "merge/symbols/source_names.h"

namespace libprof {

// What one rank allocated on all its GPUs. Lists of sites have the largest few.
struct DeviceMemory {
  struct Site {
    std::vector<Source> frames;  // Innermost first. Empty if they are not known.
    uint64_t count = 0;
    uint64_t bytes = 0;
  };
  struct Failure {
    int64_t at_ns = 0;
    std::optional<uint64_t> bytes;
    std::vector<Source> frames;
    uint64_t held = 0;
    std::vector<Site> live;
    std::string pool;  // The framework that refused it. Empty if CUDA did.
  };
  // The site that most often allocates and frees again.
  struct Churn : Site {
    bool in_steps = false;
    int64_t call_ns = 0;  // In its allocations.
  };

  // If not empty, why CUDA's allocations are not known. Then there are only the pools, and the
  // conclusions that come from them.
  Diagnostic unavailable;
  uint64_t allocations = 0;
  uint64_t peak = 0;
  int64_t peak_ns = 0;
  double mean = 0;
  bool lacks_mapped = false;  // Some call of cuMemCreate has no allocation in the trace.
  Growth growth;
  std::optional<uint64_t> headroom;    // The least that any of its GPUs had free.
  std::optional<double> seconds_left;  // If it leaks.
  std::vector<Site> live;              // At its end.
  std::vector<Site> growing;           // What each gained after the warm-up.
  uint64_t failures = 0;
  std::optional<Failure> last_failure;
  OutOfMemory out_of_memory = OutOfMemory::kNo;
  std::optional<Churn> churn;
  std::vector<Level> curve;
  std::vector<PoolMemory> pools;
  std::optional<size_t> leaking_pool;  // The one whose growth `growth` is.
};

// Empty if every allocation and release of a rank whose CUDA was traced is in the trace.
Diagnostic WhyAllocationsLack(const RankTrace& rank);

// It leaves the headroom, the time left and the curve, and gives the rank's bytes in `series`.
DeviceMemory MeasureDeviceMemory(const RankTrace& rank, const Steps& steps, ReadContext& context,
                                 SourceNames& names, Series& series);

// Lets the pools decide on leaks and on running out, where CUDA sees only the pools as a whole.
// `series` is the one that MeasureDeviceMemory gave.
void AddPools(std::vector<PoolMemory> pools, const RankTrace& rank, const Series& series,
              const Steps& steps, DeviceMemory& device);

}  // namespace libprof
