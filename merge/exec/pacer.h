#pragma once

#include <queue>

#include "merge/model/tick_scale.h"

namespace libprof {

// Moves a shard's ranks through the run's time, a round at a time and in step with the other
// shards, so that what is held between ranks follows what was in flight in the job.
class Pacer {
 public:
  void Add(uint32_t rank) { turns_.emplace(kLongAgoNs, rank); }

  // The time that its slowest rank has reached, or kNeverNs once all are done.
  int64_t front_ns() const { return turns_.empty() ? kNeverNs : turns_.top().first; }

  // Gives that many turns, each to its slowest rank. `advance` returns the time that the rank has
  // reached, or kNeverNs. `slowest_ns` is the least front of any shard after the last round.
  template <typename Advance>
  void TakeRound(int64_t slowest_ns, size_t turns, Advance advance) {
    // It sits rounds out until the slowest has come to where its last one began.
    if (began_ns_ > slowest_ns && front_ns() > slowest_ns) return;
    began_ns_ = front_ns();
    for (; turns != 0 && !turns_.empty(); --turns) {
      const uint32_t rank = turns_.top().second;
      turns_.pop();
      if (const int64_t reached_ns = advance(rank); reached_ns != kNeverNs)
        turns_.emplace(reached_ns, rank);
    }
  }

 private:
  using Turn = std::pair<int64_t, uint32_t>;

  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
  int64_t began_ns_ = kLongAgoNs;
};

}  // namespace libprof
