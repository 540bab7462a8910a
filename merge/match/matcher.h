#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "merge/match/courier.h"
#include "merge/match/end_queues.h"
#include "merge/read/catalog.h"
#include "merge/read/run.h"

namespace libprof {

// Pairs sends with receives. Each side of a channel must arrive in its posting order. It holds only
// the ends whose other end has not come yet.
//
// Between two whole traces it counts for itself. Where either has a gap it goes by the numbers that
// the recorder stored, and leaves an end with none unmatched rather than guess.
class Matcher {
 public:
  Matcher(const Run& run, MessageObserver& observer);

  // From now on a send is matched by the member that has its receiver.
  void Share(Courier& courier, Catalog& catalog);

  void Add(Side side, const MessageEnd& end);

  // For a gap that the run's index did not know of: nothing more of this rank's is matched.
  void Distrust(uint32_t rank) { distrusted_[rank] = true; }

  // Reports all that still waits as unmatched.
  void Finish();

 private:
  using Key = std::tuple<Channel, Side, uint64_t>;

  bool IsShifted(const Channel& channel) const;

  const Run& run_;
  MessageObserver& observer_;
  std::function<bool(uint32_t, const MessageEnd&)> send_away_;  // False if the peer is ours.
  std::vector<bool> distrusted_;
  EndQueues counted_;
  std::map<Key, MessageEnd> numbered_;
  // Of wildcard receives that took a message unseen. Any channel that fits may be off by one since.
  std::set<Channel> unresolved_;
};

}  // namespace libprof
