// Each GPU as a whole, as NVML saw it: whoever used it, and with what CUDA itself takes.
#pragma once

#include "merge/analyse/memory/growth.h"
#include "merge/read/usage_file.h"

namespace libprof {

struct GpuUse {
  // Its levels are in bytes, per cent or watts.
  struct Gauge {
    Diagnostic unavailable;  // If not empty, why nothing below is known.
    Level peak;
    double mean = 0;
    std::vector<Level> curve;
  };

  std::string uuid;
  std::string host;
  std::vector<uint32_t> ranks;  // Indices into Run::ranks, of those that were seen to use it.
  Gauge memory;
  Gauge busy;
  Gauge power;
  uint64_t total = 0;
  uint64_t last_used = 0;
  Growth growth;
  std::optional<int64_t> lost_ns;  // When it fell off the bus.

  // The least that was free while that many bytes were in use.
  uint64_t Headroom(double used) const {
    return total - std::min(static_cast<uint64_t>(TickScale::Clamp(used)), total);
  }
};

// Run::devices in their order, and then those that only NVML knew. Curves have about that many
// points. `damaged` gets the ranks whose readings are.
std::vector<GpuUse> MeasureGpus(const Run& run, size_t points, std::vector<uint32_t>& damaged,
                                uint64_t last_readings = ~uint64_t{0});

}  // namespace libprof
