#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/summary.h"
#include "merge/match/observer.h"

namespace libprof {

// Adds up a run's MPI calls and messages, and fills in their threads' tracks.
class CallTotals final : public Reducer {
 public:
  CallTotals(const Job& job, const Scope& scope, Tracks& tracks);
  ~CallTotals() override;

  ShardObserver& OfShard(uint32_t shard) override;

  // Before anything else adds to the tracks. The leader gets the totals, and those parts of the
  // summary that are about calls, messages and masters.
  SiteTotals Finish(Summary& summary);

 private:
  class Shard;

  const Job& job_;
  const Scope& scope_;
  Tracks& tracks_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace libprof
