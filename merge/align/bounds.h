// What a run's communication says about its clocks. A domain is a set of ranks that read one clock.
// Each message between two domains is a bound on their offset, since it cannot have arrived before
// it was sent.
#pragma once

#include <algorithm>
#include <cstdint>

namespace libprof {

struct Moment {
  uint32_t domain = 0;
  int64_t ns = 0;
};

// Data left one domain at `cause`, and had reached another by `effect`.
struct Bound {
  Moment cause;
  Moment effect;

  // Negative if it runs backwards.
  int64_t Slack() const { return effect.ns - cause.ns; }
};

// The times that the run covers.
struct Span {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;

  double Length() const { return std::max(1.0, static_cast<double>(end_ns - begin_ns)); }
};

}  // namespace libprof
