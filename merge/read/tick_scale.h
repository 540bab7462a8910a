#pragma once

#include <algorithm>
#include <cstdint>

namespace libprof {

// From a process's ticks to nanoseconds since the start of the run.
struct TickScale {
  uint64_t origin_ticks = 0;
  int64_t origin_ns = 0;
  double ns_per_tick = 1;

  int64_t Length(uint64_t ticks) const { return Clamp(static_cast<double>(ticks) * ns_per_tick); }
  int64_t Time(uint64_t ticks) const {
    return origin_ns +
           Clamp(static_cast<double>(static_cast<int64_t>(ticks - origin_ticks)) * ns_per_tick);
  }

 private:
  // About two years: no trace, however damaged, can overflow a sum of times.
  static int64_t Clamp(double ns) { return static_cast<int64_t>(std::clamp(ns, -6e16, 6e16)); }
};

// How well the ranks' clocks were brought together. Set by AlignClocks.
struct ClockQuality {};

}  // namespace libprof
