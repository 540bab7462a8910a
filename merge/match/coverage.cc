#include "merge/match/coverage.h"

namespace libprof {

// It counts an operation up when it sees it, and down when it sees it paired. That may be in
// another shard.
class Coverage::Counter final : public ShardObserver {
 public:
  Counter(const Interval& window, const Peers& peers) : window_(window), peers_(peers) {}

  void OnSlices(const SliceRange& slices) override {
    for (size_t at = slices.first; at < slices.last; ++at) {
      const Slice slice = slices.batch[at];
      if (slice.kind >= EventKind::kPolls || Count(SpanOf(slices.track, slice)) == 0) continue;
      for (const Operation& operation : slice.operations) unpaired_ += PairingsOf(operation);
    }
  }

  void OnProbe(const Channel& channel, const CallSpan& call) override {
    if (Count(call) != 0) probes_.emplace(channel, call.begin_ns);
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    unpaired_ -= Count(send.call) + (send.open_request == 0 ? Count(send.other_call) : 0);
    if (receive.HasTime()) unpaired_ -= Count(receive.call);
    if (probes_.empty()) return;
    probes_.erase(probes_.lower_bound({receive.channel, kLongAgoNs}),
                  probes_.upper_bound({receive.channel, receive.other_call.begin_ns}));
  }

  void OnUnmatched(Side /*side*/, const MessageEnd& end) override {
    if (end.open_request != 0) unmatched_sends_.emplace(end.channel.from, end.open_request);
  }

  void OnSendCompleted(const SendCompletion& completion) override {
    if (Count(completion.call) != 0)
      completions_.emplace_back(completion.sender, completion.request);
  }

  void OnCollective(std::span<const CollectivePart> parts, bool is_whole) override {
    for (const CollectivePart& part : parts) unpaired_ -= is_whole ? Count(part.call) : 0;
  }

  int64_t Unpaired() const {
    const auto is_paired = [&](const Request& send) { return !unmatched_sends_.contains(send); };
    return unpaired_ + std::ssize(probes_) - std::ranges::count_if(completions_, is_paired);
  }

 private:
  using Request = std::pair<int32_t, uint64_t>;  // With its rank.

  int Count(const CallSpan& call) const {
    return call.end_ns >= window_.begin_ns && call.begin_ns <= window_.end_ns ? 1 : 0;
  }

  // A send counts once where it is posted, and once where it completes.
  int PairingsOf(const Operation& operation) const {
    const Shape& shape = *operation.shape;
    if (shape.action == Action::kCollective)
      return operation.stage != Operation::Stage::kPosted &&
                     peers_.MembersOf(shape.communicator) > 1
                 ? 1
                 : 0;
    if (shape.action != Action::kSend)
      return SideOf(operation) && operation.outcome == Outcome::kDone ? 1 : 0;
    if (!IsPeer(shape.peer) || operation.outcome == Outcome::kCancelled) return 0;
    return operation.stage == Operation::Stage::kWhole ? 2 : 1;
  }

  const Interval& window_;
  const Peers& peers_;
  int64_t unpaired_ = 0;
  std::set<std::pair<Channel, int64_t>> probes_;  // With their begin.
  std::set<Request> unmatched_sends_;
  std::vector<Request> completions_;
};

Coverage::Coverage(const Job& job, const Interval& window)
    : job_(job), window_(window), peers_(job.run), counters_(job.shards()) {}

Coverage::~Coverage() = default;

ShardObserver& Coverage::OfShard(uint32_t shard) {
  return *(counters_[shard] = std::make_unique<Counter>(window_, peers_));
}

bool Coverage::IsComplete() const {
  int64_t unpaired = 0;
  for (const std::unique_ptr<Counter>& counter : counters_)
    unpaired += counter ? counter->Unpaired() : 0;
  return job_.executor.Sum(unpaired) == 0;
}

}  // namespace libprof
