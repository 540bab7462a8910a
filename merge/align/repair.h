#pragma once

#include <optional>
#include <vector>

#include "merge/align/bounds.h"
#include "merge/model/tick_scale.h"

namespace libprof {

// The piecewise correction of the clocks. It is needed where no affine correction keeps every
// effect after its cause, as when a clock's rate wanders.
//
// Like a controlled logical clock, it delays an effect that comes too early, and lets the delay
// grow and fade gradually around that moment. Unlike one, it moves a whole domain, so the order of
// events within a domain stays exact. The least delays that meet all bounds are the solution of a
// longest-path problem.
//
// To bound its memory, it keeps from each pass over the evidence only the bounds that run
// backwards, and the tightest to and from each domain in a fixed number of time slices. The caller
// must make another pass to see whether the other bounds still hold.
class Repair {
 public:
  using Shifts = std::vector<std::vector<TickScale::Shift>>;  // By domain.

  // What one Repair has kept of some of a pass's bounds, for another that takes the whole pass.
  struct Share {
    std::vector<Bound> backwards;  // The first of them.
    std::vector<Bound> tightest;
    uint64_t backwards_count = 0;
    int64_t worst_ns = 0;
  };

  Repair(size_t domains, const Span& span);

  void Add(const Bound& bound);
  // Before any Solve.
  Share Export() const;
  void Add(const Share& share);
  // Of the bounds since the last Solve, those that ran backwards, and by how much at most.
  uint64_t backwards() const { return backwards_; }
  int64_t worst_ns() const { return worst_ns_; }

  // Returns the smoothest shifts that meet all kept bounds, which the caller must apply. Returns
  // nothing if the bounds contradict each other.
  std::optional<Shifts> Solve();

 private:
  void KeepIfTightest(const Bound& bound);

  size_t domains_;
  Span span_;
  size_t slices_;
  std::vector<std::optional<Bound>> tightest_;  // By domain, slice and direction.
  std::vector<Bound> kept_;                     // Those of earlier passes, and backward ones.
  // Each repair is steeper than the last, and so more local: it upsets fewer other bounds.
  double slope_;
  uint64_t backwards_ = 0;
  int64_t worst_ns_ = 0;
};
LIBPROF_PACK(Repair::Share, backwards, tightest, backwards_count, worst_ns)

}  // namespace libprof
