#pragma once

#include <queue>

#include "merge/analyse/dependencies.h"
#include "merge/match/launches.h"
#include "merge/match/nccl_matcher.h"

namespace libprof {

// Finds what threads wait for on their GPUs, what streams are idle for, and the waiting in NCCL.
// CUPTI does not say what a call or a stream waited for, so it is taken to be the last of the
// rank's work that ended in time.
class GpuWaits {
 public:
  GpuWaits(uint32_t shard, const Catalog& catalog, Tracks& tracks, WaitSorter& waits)
      : shard_(shard), catalog_(catalog), tracks_(tracks), waits_(waits) {}

  // Each rank's come in the order that they began. `track` is the thread's, or the stream's.
  void OnCall(uint32_t track, const JoinedActivity& call);
  void OnWork(uint32_t track, const JoinedActivity& work);

  void OnNccl(const NcclMatch& match);
  void Finish();

 private:
  // Work, or a call that may wait for some.
  struct Running {
    int64_t end_ns = 0;
    bool is_call = false;
    int64_t begin_ns = 0;
    uint32_t track = 0;
    bool awaits_all_streams = false;

    bool operator<(const Running& other) const {
      return std::tie(end_ns, is_call) > std::tie(other.end_ns, other.is_call);
    }
  };
  struct Rank {
    std::priority_queue<Running> running;
    std::optional<Running> last_done;  // Of its work.
    // By stream: when its work last ended, if that is since the last call that awaited all.
    std::map<uint32_t, int64_t> ends_ns;
  };

  void LinkStreams(Rank& rank, const Running& call);
  void Advance(Rank& rank, int64_t to_ns);

  const uint32_t shard_;
  const Catalog& catalog_;
  Tracks& tracks_;
  WaitSorter& waits_;
  std::map<uint32_t, Rank> ranks_;
};

}  // namespace libprof
