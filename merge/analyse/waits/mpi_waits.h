#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/match/observer.h"

namespace libprof {

// Finds the waits in MPI's messages and collectives, as the sweep matches them.
//
// A trace does not say how long a call was blocked, so that is inferred from when the other rank
// arrived. A receive waits from its begin until the send begins: a late sender. A send waits until
// its receive is posted: a late receiver. A member of a collective waits until the last member that
// it needs has entered. One call may get several such waits, of which WaitSorter keeps the longest.
class MpiWaits final : public Reducer {
 public:
  MpiWaits(const Job& job, WaitSorter& waits);
  ~MpiWaits() override;

  ShardObserver& OfShard(uint32_t shard) override;
  void Exchange() override { waits_.Exchange(); }

 private:
  class Shard;

  const Catalog& catalog_;
  WaitSorter& waits_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

// The ranks of a world wait in MPI_Finalize for its last. `tracks` must have all ranks' totals.
void AddFinalizeWaits(const Job& job, const Tracks& tracks, WaitSorter& waits);

}  // namespace libprof
