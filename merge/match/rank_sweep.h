// The part of a sweep that turns one rank's slices into the ends of edges.
#pragma once

#include <queue>

#include "merge/exec/shuffle.h"
#include "merge/match/matcher.h"
#include "merge/match/receive_order.h"
#include "merge/match/sweep.h"
#include "merge/read/thread_reader.h"

namespace libprof {

// What carries each end to the shard that pairs it.
struct SweepShuffles {
  explicit SweepShuffles(const Job& job)
      : sends(job.executor, job.sharding.shards),
        completions(job.executor, job.sharding.shards),
        parts(job.executor, job.sharding.shards) {}

  Shuffle<MessageEnd> sends;
  Shuffle<SendCompletion> completions;
  Shuffle<CollectivePart> parts;
  uint32_t round = 0;
};

// What the ranks of one shard share.
struct ShardState {
  const Job& job;
  const Peers& peers;
  const SleepingPolls& sleeping;
  const std::optional<Interval>& part;
  SweepShuffles& shuffles;
  uint32_t shard;
  std::vector<ShardObserver*> observers;
  ReadContext context{job.run.catalog, &job.executor.progress()};
  Matcher matcher{job.run, peers, observers};
  SliceBatch batch;  // For ranks with one thread, which use up a batch at once.
};

// A slice takes two turns: it sends and posts when it begins, and receives when it ends.
class RankSweep {
 public:
  RankSweep(ShardState& shard, uint32_t index);

  // Takes about that many slices. Returns the time that it has reached, or kNeverNs at the end.
  int64_t Advance(size_t slices);

 private:
  struct Thread {
    ThreadReader reader;
    PollLoop polls;
    SliceBatch batch;
    CallSpan call;  // Of the slice that has begun.
    size_t at = 0;
    bool has_begun = false;
  };

  // Where a send is that has not completed.
  struct OpenSend {
    uint32_t round = 0;
    uint32_t to = 0;  // A shard.
    uint32_t index = 0;
  };

  // Earliest first: a time, and whose turn it is then.
  using Turn = std::pair<int64_t, uint32_t>;

  Thread& ThreadAt(uint32_t index);
  int64_t AdvanceAlone(size_t slices);
  int64_t TakeTurn(uint32_t index);
  void Show(uint32_t track, const SliceBatch& batch, size_t first, size_t last);
  CallSpan CallOf(Thread& thread, uint32_t track, const Slice& slice) const;
  void Begin(const CallSpan& call, const Slice& slice);
  void End(const CallSpan& call, const Slice& slice);
  void AddSend(const CallSpan& call, const Slice& slice, const Operation& operation);
  void CompleteSend(const CallSpan& call, const Operation& operation);
  void AddReceive(const CallSpan& call, const Slice& slice, const Operation& operation);
  void AddCollective(const CallSpan& call, const Slice& slice, const Operation& operation);
  uint64_t PostingOrder(uint64_t request);
  uint64_t TakeOrder(uint64_t request);
  CallSpan IfCanWait(CallSpan call, const Operation& operation) const;

  ShardState& shard_;
  const Catalog& catalog_;
  const RankTrace& trace_;
  const uint32_t index_;
  const uint32_t rank_;
  const bool has_polls_;
  uint32_t first_track_ = 0;
  // After a gap that the run's index did not know of, nothing more of the rank's is matched.
  bool has_stopped_matching_ = false;
  ReceiveOrder receives_;
  tsl::robin_map<uint64_t, uint64_t, Scatter> posting_order_;  // Of open receives, by request.
  uint64_t postings_ = 0;
  RequestMap<OpenSend> open_sends_;
  tsl::robin_map<uint64_t, CollectivePart, Scatter> open_collectives_;  // By request.
  std::vector<std::unique_ptr<Thread>> threads_;  // Each only between its first slice and its last.
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
};

}  // namespace libprof
