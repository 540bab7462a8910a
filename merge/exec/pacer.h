#pragma once

#include <queue>

#include "merge/model/tick_scale.h"

namespace libprof {

// Moves a shard's ranks through the run's time in rounds, in step with the other shards. If one
// rank were read far ahead, all its messages would have to be held until their receivers caught up.
// With pacing, the sweep holds about as many as were in flight in the job.
class Pacer {
 public:
  void Add(uint32_t rank) { turns_.emplace(kLongAgoNs, rank); }

  // The time that its slowest rank has reached, or kNeverNs once all are done.
  int64_t front_ns() const { return turns_.empty() ? kNeverNs : turns_.top().first; }

  // Gives that many turns, each to its slowest rank. `advance` returns the time that the rank has
  // reached, or kNeverNs. `slowest_ns` is the least front of any shard after the last round.
  template <typename Advance>
  void TakeRound(int64_t slowest_ns, size_t turns, Advance advance) {
    // A shard that is ahead skips rounds until the slowest shard reaches the time at which this
    // one's last round began.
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
