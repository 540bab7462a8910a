#pragma once

#include <map>
#include <set>

#include "merge/match/peers.h"
#include "merge/match/sweep.h"

namespace libprof {

// Tells whether a sweep of a part of the run has paired everything in the calls that reach into a
// window. Their edges are then those that a sweep of the whole run would find.
class Coverage final : public Reducer {
 public:
  Coverage(const Job& job, const Interval& window);
  ~Coverage() override;

  ShardObserver& OfShard(uint32_t shard) override;
  // After the sweep.
  bool IsComplete() const;

 private:
  class Counter;

  const Job& job_;
  const Interval window_;
  const Peers peers_;
  std::vector<std::unique_ptr<Counter>> counters_;
};

}  // namespace libprof
