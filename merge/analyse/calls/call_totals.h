#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/summary.h"
#include "merge/match/observer.h"

namespace libprof {

// One rank's calls from one site.
struct SiteTotal : Tally {
  // Polls and calls that were dropped have no time of their own.
  int64_t shortest_ns = kNeverNs;
  int64_t longest_ns = -1;
};

// By rank, and then as RankTrace::sites.
using SiteTotals = std::vector<std::vector<SiteTotal>>;

// Adds up a run's MPI calls and messages, and fills in their threads' tracks.
class CallTotals final : public Reducer {
 public:
  CallTotals(const Job& job, Tracks& tracks);
  ~CallTotals() override;

  ShardObserver& OfShard(uint32_t shard) override;

  // Before anything else adds to the tracks. The leader gets the totals, and those parts of the
  // summary that are about calls and messages.
  SiteTotals Finish(Summary& summary);

 private:
  class Shard;

  const Job& job_;
  Tracks& tracks_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace libprof
