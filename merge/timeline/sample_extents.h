// How samples, which are points in time, are drawn as slices. The timeline and the OTF2 export both
// follow these rules.
#pragma once

#include <numeric>
#include <utility>

#include "merge/model/intervals.h"
#include "merge/model/run.h"

namespace libprof {

// Runtimes have threads that only ever sleep, and those get no row. The main thread always gets
// one. `awake_samples` counts the thread's samples that were not blocked.
inline bool GetsRowOfSamples(const RankTrace& rank, uint32_t thread, uint64_t awake_samples) {
  return awake_samples > 2 || thread == rank.process.pid;
}

// Gives each of one thread's samples its extent, which reaches half way to each of its neighbours.
// Samples at 10, 20 and 40 ms are drawn over 10-15, 15-30 and 30-40 ms.
class SampleExtents {
 public:
  explicit SampleExtents(int64_t first_sample_ns) : begin_ns_(first_sample_ns) {}

  // Call it for each sample in order. For the last sample, `next_ns` is `at_ns`. The extent may be
  // empty.
  Interval Next(int64_t at_ns, int64_t next_ns) {
    const int64_t end_ns = std::midpoint(at_ns, next_ns);
    return {std::exchange(begin_ns_, end_ns), end_ns};
  }

 private:
  int64_t begin_ns_;
};

}  // namespace libprof
