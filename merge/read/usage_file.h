#pragma once

#include "merge/model/run.h"
#include "proto/usage.h"

namespace libprof {

// What a process recorded of its memory and processors.
struct Usage {
  struct Reading : UsageReading {
    int64_t at_ns = 0;  // On the run's clock.
  };

  std::string unavailable;  // If not empty, why there are no readings.
  UsageHeader header;
  std::vector<Reading> readings;  // In order of time. Each has its resident sizes.
  uint64_t damaged = 0;           // How many more there were.
};

// What a process read of the GPUs that were its to read. Most have none.
struct GpuUsage {
  struct Reading : GpuReading {
    int64_t at_ns = 0;
  };

  std::vector<Reading> readings;
  bool damaged = false;  // Some or all are missing.
};

// What the frameworks of a process counted in their pools. Most have none.
struct PoolUsage {
  struct Reading : PoolReading {
    int64_t at_ns = 0;
  };

  std::vector<Reading> readings;
  bool damaged = false;  // Some or all are missing.
};

// Enough to find a whole one at the end.
inline constexpr uint64_t kLatestReadings = 4;

// The rank's clock must have been aligned. They throw an Error if the readings are of a newer
// format.
Usage LoadUsage(const RankTrace& rank, uint64_t last_readings = ~uint64_t{0});
GpuUsage LoadGpuUsage(const RankTrace& rank, uint64_t last_readings = ~uint64_t{0});
PoolUsage LoadPoolUsage(const RankTrace& rank);

}  // namespace libprof
