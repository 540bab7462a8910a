#pragma once

#include "merge/model/edges.h"

namespace libprof {

// Is told what one shard of a sweep sees, by one thread at a time. The slices and probes are those
// of its own ranks, and the messages are those sent to them. A collective goes to some one shard.
class ShardObserver {
 public:
  virtual ~ShardObserver() = default;

  // Before anything else in each round.
  virtual void OnRound() {}
  // A rank's slices come in the order that they began, but each thread's in its own order.
  virtual void OnSlices(const SliceRange& /*slices*/) {}
  virtual void OnProbe(const Channel& /*channel*/, const CallSpan& /*call*/) {}
  // Every end is in one of these two.
  virtual void OnMessage(const MessageEnd& /*send*/, const MessageEnd& /*receive*/) {}
  virtual void OnUnmatched(Side /*side*/, const MessageEnd& /*end*/) {}
  // For a send with an open_request. It may come before that, or after.
  virtual void OnSendCompleted(const SendCompletion& /*completion*/) {}
  // Unless `is_whole`, some members with a trace were not seen to take part.
  virtual void OnCollective(std::span<const CollectivePart> /*parts*/, bool /*is_whole*/) {}
};

// Has an observer for each shard, and merges their results once the sweep is over.
class Reducer {
 public:
  virtual ~Reducer() = default;

  virtual ShardObserver& OfShard(uint32_t shard) = 0;
  // Between rounds, for observers that send each other records. A last round takes them in.
  virtual void Exchange() {}
  // Whether its observers must run one after the other, in order.
  virtual bool IsSerial() const { return false; }
};

}  // namespace libprof
