// What a run's communication says about its clocks.
#pragma once

#include <span>

#include "merge/align/domains.h"
#include "merge/match/nccl_log.h"
#include "merge/read/thread_reader.h"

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

class BoundObserver {
 public:
  virtual ~BoundObserver() = default;
  virtual void OnBound(const Bound& bound) = 0;
  // When each domain, in ascending order, first left a collective in which all wait for all.
  virtual void OnExits(std::span<const Moment> /*exits*/) {}
};

// One pass over the run. A collective gives a few bounds for each domain, not one for each pair;
// if none of them runs backwards, no pair does.
void FindBounds(const Run& run, const std::vector<Domain>& domains, ReadContext& context,
                const NcclLog& nccl, BoundObserver& observer);

}  // namespace libprof
