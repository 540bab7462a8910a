#pragma once

#include <functional>

#include "merge/analyse/steps/pattern.h"

namespace libprof {

struct StepSpan {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t mpi_ns = 0;
  bool voids_first = false;  // Of a last step: it shows that the first was the program's set-up.

  int64_t Length() const { return end_ns - begin_ns; }
};

// Cuts one lane's stints into steps.
class StepCutter {
 public:
  using Sink = std::function<void(const StepSpan&)>;

  // A step holds a round of the calls, and the work before its first. `pattern` must outlive this.
  static std::unique_ptr<StepCutter> ByPattern(const StepPattern& pattern, Sink sink);
  // Each of a rank's ranges of that name is a step, unless it begins inside another.
  static std::unique_ptr<StepCutter> ByRange(const ScratchLog<NamedSpan>& ranges, uint32_t rank,
                                             uint32_t name, Sink sink);
  virtual ~StepCutter() = default;

  // They must not overlap.
  virtual void Add(const Stint& stint) = 0;
  virtual void Finish() = 0;
};

}  // namespace libprof
