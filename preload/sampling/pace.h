#pragma once

#include <algorithm>
#include <cstdint>

namespace libprof::sampling {

// The mean time between ticks, for a rate of `hz` and ticks that cost `cost_ns` each.
//
// After the first minute it grows with the run, so that the samples grow only with its logarithm,
// until there is one tick a second. It also keeps the sampler's thread to 0.45% of a core at 100
// Hz, and to as much more at a higher rate. Its interrupts cost the program about as much again.
inline int64_t PeriodNs(uint32_t hz, int64_t age_ns, int64_t cost_ns) {
  constexpr double kMinuteNs = 6e10;
  constexpr double kAffordableCostNs = 45'000;
  const double slowdown =
      std::max({1.0, static_cast<double>(age_ns) / kMinuteNs,
                static_cast<double>(cost_ns) / kAffordableCostNs * std::min(hz / 100.0, 1.0)});
  return static_cast<int64_t>(1e9 * std::min(slowdown / hz, 1.0));
}

}  // namespace libprof::sampling
