#include "merge/analyse/waits/mpi_waits.h"

#include <tsl/robin_map.h>

#include <map>

namespace libprof {

// It holds the sends that are open, and the probes whose messages have not been received.
class MpiWaits::Shard final : public ShardObserver {
 public:
  Shard(uint32_t shard, const Catalog& catalog, WaitSorter& waits)
      : shard_(shard), catalog_(catalog), waits_(waits) {}

  void OnRound() override { waits_.Receive(shard_); }

  void OnProbe(const Channel& channel, const CallSpan& call) override {
    probes_[{channel, call.begin_ns}] = call;
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    if (!probes_.empty()) AddLateSender(send, TakeProbe(receive));
    AddLateSender(send, receive.call);
    if (send.open_request == 0) return AddLateReceiver(send.other_call, receive.other_call);
    AddHalf({send.channel.from, send.open_request}, receive.other_call, false);
  }

  void OnUnmatched(Side side, const MessageEnd& end) override {
    if (side == Side::kReceive) TakeProbe(end);
    if (end.open_request != 0) AddHalf({end.channel.from, end.open_request}, {}, false);
  }

  void OnSendCompleted(const SendCompletion& completion) override {
    AddHalf({completion.sender, completion.request}, completion.call, true);
  }

  void OnCollective(std::span<const CollectivePart> parts, bool /*is_whole*/) override {
    if (std::ranges::all_of(parts, &CollectivePart::is_rooted)) return AddRooted(parts);
    const CollectivePart& last = *std::ranges::max_element(parts, {}, EntryOf);
    const bool moves_data = std::ranges::any_of(parts, &CollectivePart::gets);
    for (const CollectivePart& part : parts) {
      if (moves_data && !part.gets) continue;
      // One that returned before the last had come did not need it, as in a scan or among
      // neighbours. Where it must have, the clocks are off.
      if (last.entry_ns <= part.call.end_ns || NeedsAll(part, moves_data))
        AddWait(part, last, part.communicator);
    }
  }

 private:
  using Request = std::pair<int32_t, uint64_t>;  // With its rank.
  struct RequestHash {
    size_t operator()(const Request& request) const noexcept {
      return Scatter()(request.second + (static_cast<uint64_t>(request.first) << 40));
    }
  };

  static std::pair<int64_t, uint32_t> EntryOf(const CollectivePart& part) {
    return {part.entry_ns, part.entry_track};
  }

  void AddLateSender(const MessageEnd& send, const CallSpan& call) {
    if (send.time_ns <= call.begin_ns || call.site == 0 || IsPoll(catalog_.RoleAt(call.site)))
      return;
    waits_.Add(shard_, {call.begin_ns, std::min(send.time_ns, call.end_ns), call.track,
                        send.call.track, 0, WaitKind::kLateSender});
  }

  void AddLateReceiver(const CallSpan& completion, const CallSpan& posting) {
    if (completion.site == 0 || posting.site == 0 || posting.begin_ns >= completion.end_ns) return;
    waits_.Add(shard_, {completion.begin_ns, posting.begin_ns, completion.track, posting.track, 0,
                        WaitKind::kLateReceiver});
  }

  // Either the call that completed a send, or the one that posted its receive.
  void AddHalf(const Request& request, const CallSpan& call, bool is_sender) {
    const auto [other, added] = halves_.try_emplace(request, call);
    if (added) return;
    AddLateReceiver(is_sender ? call : other->second, is_sender ? other->second : call);
    halves_.erase(request);
  }

  // Of several that found the message, only the first can have waited.
  CallSpan TakeProbe(const MessageEnd& receive) {
    if (receive.other_call.site == 0) return {};
    const auto first = probes_.lower_bound({receive.channel, kLongAgoNs});
    const auto last = probes_.upper_bound({receive.channel, receive.other_call.begin_ns});
    if (first == last) return {};
    const CallSpan probe = first->second;
    probes_.erase(first, last);
    return probe;
  }

  bool NeedsAll(const CollectivePart& part, bool moves_data) const {
    const FunctionInfo& function = catalog_.InfoAt(part.site);
    return function.role == Role::kAllToAll &&
           (moves_data || (function.collective == CollectiveKind::kBarrier && part.is_blocking));
  }

  // Those who get data wait for the root, and a root that gets data for the first who gives any.
  void AddRooted(std::span<const CollectivePart> parts) {
    const auto root = std::ranges::find_if(parts, &CollectivePart::is_root);
    if (root == parts.end()) return;
    const CollectivePart* first = nullptr;
    for (const CollectivePart& part : parts) {
      if (part.is_root) continue;
      if (part.gets) AddWait(part, *root, 0);
      if (part.gives && (first == nullptr || EntryOf(part) < EntryOf(*first))) first = &part;
    }
    if (first != nullptr && root->gets) AddWait(*root, *first, 0);
  }

  void AddWait(const CollectivePart& part, const CollectivePart& cause, uint32_t group) {
    if (part.call.site == 0) return;
    waits_.Add(shard_, {part.call.begin_ns, std::min(cause.entry_ns, part.call.end_ns),
                        part.call.track, cause.entry_track, group, WaitKind::kCollective});
  }

  const uint32_t shard_;
  const Catalog& catalog_;
  WaitSorter& waits_;
  tsl::robin_map<Request, CallSpan, RequestHash> halves_;   // Whichever came first.
  std::map<std::pair<Channel, int64_t>, CallSpan> probes_;  // With their begin.
};

MpiWaits::MpiWaits(const Job& job, WaitSorter& waits)
    : catalog_(job.run.catalog), waits_(waits), shards_(job.shards()) {}

MpiWaits::~MpiWaits() = default;

ShardObserver& MpiWaits::OfShard(uint32_t shard) {
  return *(shards_[shard] = std::make_unique<Shard>(shard, catalog_, waits_));
}

}  // namespace libprof
