#pragma once

#include <tsl/robin_map.h>

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "merge/model/edges.h"

namespace libprof {

// Puts one rank's receives into the order that MPI matched them in, which is the order of posting.
// A trace has them in the order of completion, and only then knows a wildcard's channel. So a
// receive is held back while one that was posted before it, and may be on its channel, is open.
//
// Of two postings that overlapped in time, on different threads, either may have been first. They
// keep the order of completion, by which no message arrives before it was sent.
class ReceiveOrder {
 public:
  using Sink = std::function<void(const MessageEnd&)>;

  struct Posting {
    uint64_t request = 0;
    Channel channel;  // It may hold kAnyPeer and kAnyTag.
    CallSpan call;    // With no site if it was in a gap.
    uint64_t position = 0;
    uint64_t bytes = 0;
  };

  explicit ReceiveOrder(Sink sink) : sink_(std::move(sink)) {}

  void Post(const Posting& posting);
  // These two set the receive's `other_call`, or its begin, and may take its number away.
  void Complete(uint64_t request, MessageEnd& receive);
  void AddBlocking(MessageEnd& receive, int64_t begin_ns);
  void Cancel(uint64_t request);

  // After a gap. Receives that were held, or open, may have been overtaken by lost ones, so they
  // lose their numbers. Call Reopen for each receive known to be open; `unlisted` more are.
  void Resume(uint64_t unlisted);
  void Reopen(uint64_t request, const Channel& channel, uint64_t bytes, uint32_t track);

  // Passes on the receives that never completed, and those held behind them.
  void Finish();

 private:
  // When a receive was posted. The request breaks ties; a blocking receive is after all that were
  // open.
  using Posted = std::pair<int64_t, uint64_t>;
  static constexpr uint64_t kBlocking = ~uint64_t{0};

  struct Held {
    MessageEnd receive;
    bool numbered;
  };
  // The recorder numbers receives as they complete, and the numbers are assigned again in order.
  struct Queue {
    std::multimap<Posted, Held> held;
    std::deque<std::optional<uint64_t>> numbers;
    uint64_t blocker = 0;  // The request that its first is known to wait for.
  };
  struct Open {
    Posting posting;
    std::vector<Channel> blocked;
  };
  using OpenByChannel = std::map<std::pair<Channel, uint64_t>, Open>;

  void IndexBelow(uint64_t request);
  void Index(const Posting& posting);
  void Close(uint64_t request, MessageEnd* receive);
  void Admit(const Posted& posted, MessageEnd& receive, bool numbered);
  void Drain(const Channel& channel);
  OpenByChannel::iterator FindBlocker(const Channel& channel, const Posted& posted);
  void Emit(const Held& held, std::optional<uint64_t> number);

  Sink sink_;
  // Most receives complete in the order of posting, and then none holds up another. So they wait
  // here, in the order of their requests, and are indexed only when one overtakes them.
  std::vector<Posting> recent_;
  size_t first_recent_ = 0;
  OpenByChannel open_;
  tsl::robin_map<uint64_t, OpenByChannel::iterator> by_request_;
  size_t open_wildcards_ = 0;
  uint64_t unlisted_ = 0;
  std::map<Channel, Queue> queues_;
};

}  // namespace libprof
