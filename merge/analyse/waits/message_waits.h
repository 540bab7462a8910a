#pragma once

#include "merge/analyse/status/functions.h"
#include "merge/analyse/waits/lanes.h"
#include "merge/analyse/waits/wait_sorter.h"
#include "merge/base/scatter.h"
#include "merge/match/sweep.h"

namespace libprof {

// Finds late senders and late receivers. It holds the sends that are open, and the probes whose
// messages have not been received.
class MessageWaits {
 public:
  MessageWaits(const Run& run, const Lanes& lanes, SiteRoles& roles, WaitSorter& waits)
      : run_(run), lanes_(lanes), roles_(roles), waits_(waits), sends_(run.ranks.size()) {}

  // From now on a send's completion goes to the member that matches the send.
  void Share(Courier& courier);

  // For each step of a send, a receive or a probe.
  void OnStep(uint32_t rank, const RunEvent& event, const Step& step);
  void OnMessage(const MessageEnd& send, const MessageEnd& receive);
  void OnUnmatched(Side side, const MessageEnd& end);

 private:
  // Either the call that completed a send, or the one that posted its receive. No site: neither.
  struct Half {
    uint32_t lane = 0;
    CallSpan call;
  };

  struct Completion {
    uint32_t rank = 0;
    uint64_t request = 0;
    Half half;
  };

  void AddLateReceiver(const Half& sender, const Half& receiver);
  void AddHalf(uint32_t rank, uint64_t request, const Half& half, bool is_sender);
  std::optional<Half> TakeProbe(const MessageEnd& receive);

  const Run& run_;
  const Lanes& lanes_;
  SiteRoles& roles_;
  WaitSorter& waits_;
  const Courier* courier_ = nullptr;
  Courier::Route<Completion> route_;
  // By rank and request: whichever came first.
  std::vector<tsl::robin_map<uint64_t, Half, Scatter>> sends_;
  std::map<std::pair<Channel, int64_t>, Half> probes_;  // With their begin.
};

}  // namespace libprof
