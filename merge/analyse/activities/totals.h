#pragma once

#include "merge/analyse/activity_summary.h"
#include "merge/match/launches.h"

namespace libprof {

// The totals of some ranks' NVTX ranges and CUDA. Names are the Catalog's texts.
struct ActivityTotals {
  using Regions =
      std::map<std::pair<uint32_t, uint32_t>, ActivitySummary::Region>;  // By name and domain.

  // A rank's activities, in the order that they began, and then its end.
  void Add(const Run& run, uint32_t rank, const JoinedActivity& activity);
  void FinishRank(const Run& run, uint32_t rank, bool with_dropped);
  void Merge(const ActivityTotals& other);
  // With no NCCL.
  ActivitySummary Finish(const Run& run);

  struct Rank {
    int64_t begin_ns = 0;
    std::optional<int64_t> span_ns;
    uint64_t last_wait = 0;  // Its id, which the driver's call inside it may share.
    size_t gaps = 0;
  };

  GpuSummary gpu;  // With only its tallies, its counts and its gaps so far.
  std::map<uint32_t, Rank> ranks;
  std::map<uint32_t, DeviceTime> devices;
  Regions regions;
  Regions marks;
  Tally recorded_waits;  // Some traces have a record of each wait, besides its call.
  std::map<uint32_t, Tally> kernels;
  std::map<std::pair<uint32_t, uint32_t>, GpuSummary::InRange> in_ranges;  // By name and domain.
  std::map<uint32_t, Tally> calls;
  std::map<std::pair<Direction, bool>, Tally> copies;
};
LIBPROF_PACK(ActivityTotals, gpu, ranks, devices, regions, marks, recorded_waits, kernels,
             in_ranges, calls, copies)

}  // namespace libprof
