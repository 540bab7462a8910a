#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/match/observer.h"

namespace libprof {

// Finds the waiting in MPI's messages and collectives.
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
