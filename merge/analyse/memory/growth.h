#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "merge/analyse/memory/series.h"
#include "merge/analyse/step_times.h"
#include "merge/model/diagnostic.h"

namespace libprof {

struct Growth {
  // Before these parts of the run it warms up, and after them it frees what it has.
  static constexpr double kBegin = 0.25;
  static constexpr double kEnd = 0.97;

  Diagnostic unavailable;  // If not empty, why nothing can be said.
  double bytes_per_s = 0;  // After the warm-up. It may be negative.
  bool is_leak = false;
  bool has_teardown = false;  // Which is left out, though it is longer than kEnd allows for.
};

// How sure it is that a rank ran out of memory.
enum class OutOfMemory : uint8_t { kNo, kPossibly, kProbably, kCertainly };

// Decides whether memory leaks. The time after the warm-up is cut into equal windows, and each
// window's lowest level is its floor, so that temporary peaks do not count. Memory leaks if the
// floors rise steadily up to the last window. If they do not, the test is repeated without a
// teardown at the end of the run. The windows are shares of the run's time, so the answer hardly
// depends on its length or on the number of readings.
//
// `levels` must be in order of time. A rise of less than `drift_bytes` is no leak.
Growth MeasureGrowth(std::span<const Level> levels, const Steps& steps = {},
                     double drift_bytes = 0);

// How far a healthy process of that resident size may creep up, as its heap fragments and it
// touches more of its libraries.
double DriftOf(double resident_bytes);

}  // namespace libprof
