#pragma once

#include <set>

#include "merge/match/end_queues.h"
#include "merge/match/numbered_ends.h"
#include "merge/match/observer.h"
#include "merge/match/peers.h"

namespace libprof {

// Pairs the sends to some ranks with their receives. Each side of a channel must arrive in its
// posting order. It holds only the ends whose other end has not come yet.
//
// Between two whole traces it counts for itself. Where either has a gap it goes by the numbers that
// the recorder stored, and leaves an end with none unmatched rather than guess.
class Matcher {
 public:
  Matcher(const Run& run, const Peers& peers, std::span<ShardObserver* const> observers)
      : run_(run), peers_(peers), observers_(observers) {}
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;

  // Its receiver must have a trace.
  void AddSend(const MessageEnd& send) { Add(Side::kSend, send); }
  void AddReceive(const MessageEnd& receive);
  void AddUnmatched(Side side, const MessageEnd& end) const;
  // Reports all that still waits as unmatched.
  void Finish();

 private:
  void Add(Side side, const MessageEnd& end);
  void AddByNumber(Side side, const MessageEnd& end);
  void Pair(Side side, const MessageEnd& end, const MessageEnd& other) const;
  bool IsShifted(const Channel& channel) const;

  const Run& run_;
  const Peers& peers_;
  std::span<ShardObserver* const> observers_;
  EndQueues counted_;
  NumberedEnds numbered_{[this](const MessageEnd& send, const MessageEnd& receive) {
                           Pair(Side::kSend, send, receive);
                         },
                         [this](Side side, const MessageEnd& end) { AddUnmatched(side, end); }};
  // Of wildcard receives that took a message unseen. Any channel that fits may be off by one since.
  std::set<Channel> unresolved_;
};

}  // namespace libprof
