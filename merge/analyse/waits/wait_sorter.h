#pragma once

#include "merge/analyse/waits/wait_state.h"
#include "merge/base/scratch_log.h"
#include "merge/match/courier.h"

namespace libprof {

using WaitLog = ScratchLog<WaitState>;

// Takes what calls may have waited for, in the order that matching finds it, and settles one wait
// for each call: the longest, and a late receiver only where there is nothing else.
class WaitSorter {
 public:
  explicit WaitSorter(size_t lanes) : found_(lanes) {}

  // From now on all go to the team's leader.
  void Share(Courier& courier);

  // One of no length is ignored.
  void Add(const WaitState& wait);

  // The waits in list 0, in the order that they ended. Those of one lane do not overlap.
  WaitLog Finish() const;

 private:
  class LaneMerger;

  Courier::Route<WaitState> to_leader_;
  WaitLog found_;
  std::vector<std::vector<int64_t>> earliest_ns_;  // By lane and block.
};

}  // namespace libprof
