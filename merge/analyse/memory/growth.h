#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace libprof {

struct Level {
  int64_t at_ns = 0;
  double bytes = 0;
};

struct Growth {
  std::string unavailable;  // If not empty, why nothing can be said.
  double bytes_per_s = 0;   // After the warm-up. It may be negative.
  bool is_leak = false;
};

// A leak is a floor that keeps rising to the end. It is judged in parts of the run's time, so
// neither the run's length nor the number of readings matters. `levels` are in order of time.
Growth JudgeGrowth(std::span<const Level> levels);

}  // namespace libprof
