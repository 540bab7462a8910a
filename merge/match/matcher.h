#pragma once

#include <set>

#include "merge/match/end_queues.h"
#include "merge/match/numbered_ends.h"
#include "merge/match/observer.h"
#include "merge/match/peers.h"

namespace libprof {

// Pairs the sends to some ranks with their receives. MPI does not let messages on one channel
// overtake each other, so the nth send matches the nth receive. Each side of a channel must be
// added in its posting order. The matcher holds only the ends whose partners have not come yet.
//
// Where both ranks' traces are whole, it counts the ends itself. Where either has a gap, it goes by
// the sequence numbers that the recorder stored. An end with no number is then left unmatched,
// since a guess could be wrong.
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
