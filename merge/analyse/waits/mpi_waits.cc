#include "merge/analyse/waits/mpi_waits.h"

#include <tsl/robin_map.h>

#include <map>
#include <variant>

namespace libprof {

// It holds the sends that are open, and the probes whose messages have not been received.
class MpiWaits::Shard final : public ShardObserver {
 public:
  Shard(uint32_t shard, const Catalog& catalog, WaitSorter& waits)
      : shard_(shard), catalog_(catalog), waits_(waits), links_(waits.links(shard)) {}

  void OnRound() override { waits_.Receive(shard_); }

  void OnProbe(const Channel& channel, const CallSpan& call) override {
    probes_[{channel, call.begin_ns}] = call;
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    if (!probes_.empty()) AddLateSender(send, TakeProbe(receive));
    AddLateSender(send, receive.call);
    const MatchedReceive matched{receive.other_call, receive.call, send.bytes >= kRendezvousBytes,
                                 catalog_.RoleAt(send.call.site) == Role::kSynchronousSend};
    if (send.open_request == 0) return AddLateReceiver(send.other_call, matched);
    AddHalf({send.channel.from, send.open_request}, matched);
  }

  void OnUnmatched(Side side, const MessageEnd& end) override {
    if (side == Side::kReceive) TakeProbe(end);
    if (end.open_request != 0) AddHalf({end.channel.from, end.open_request}, MatchedReceive());
  }

  void OnSendCompleted(const SendCompletion& completion) override {
    AddHalf({completion.sender, completion.request}, completion.call);
  }

  void OnCollective(std::span<const CollectivePart> parts, bool /*is_whole*/) override {
    if (std::ranges::all_of(parts, &CollectivePart::is_rooted)) return AddRooted(parts);
    const CollectivePart& last = *std::ranges::max_element(parts, {}, EntryOf);
    const bool moves_data = std::ranges::any_of(parts, &CollectivePart::gets);
    const bool is_linked = links_.Begin(last.entry_ns);
    for (const CollectivePart& part : parts) {
      if (is_linked) links_.Enter(part.entry_track, part.entry_ns);
      if (part.call.site == 0 || (moves_data && !part.gets)) continue;
      // One that returned before the last had come did not need it, as in a scan or among
      // neighbours. Where it must have, the clocks are off.
      const bool saw_last = last.entry_ns <= part.call.end_ns;
      if (!saw_last && !NeedsAll(part, moves_data)) continue;
      const Wait wait = WaitOf(part, last, part.communicator);
      waits_.AddUnlinked(shard_, wait);
      if (is_linked && saw_last) links_.Leave(wait, HopsAmong(parts.size()));
    }
  }

 private:
  // No MPI sends a larger message before its receiver is ready, and most stop at less.
  static constexpr uint64_t kRendezvousBytes = 32 << 10;

  // What a send may have waited for.
  struct MatchedReceive {
    CallSpan posting;
    CallSpan completion;
    bool is_large = false;
    bool is_synchronous = false;
  };
  // A nonblocking send's completing call and its matched receive arrive in either order. The half
  // that comes first is held until the other does.
  using Half = std::variant<CallSpan, MatchedReceive>;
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
    if (call.site == 0) return;
    waits_.Add(shard_, {call.begin_ns, std::min(send.time_ns, call.end_ns), call.track,
                        send.call.track, 0, WaitKind::kLateSender});
  }

  // Most MPIs move a large message only while its receiver is inside MPI, however early that posted
  // the receive.
  void AddLateReceiver(const CallSpan& call, const MatchedReceive& matched) {
    if (call.site == 0 || matched.posting.site == 0) return;
    if (matched.posting.begin_ns >= call.end_ns) return AddHeldSend(call, matched);
    const bool held_for_progress = matched.is_large && matched.completion.site != 0 &&
                                   matched.completion.begin_ns < call.end_ns &&
                                   !IsPoll(catalog_.RoleAt(matched.completion.site));
    const CallSpan& cause = held_for_progress ? matched.completion : matched.posting;
    if (cause.begin_ns <= call.begin_ns && !matched.is_large && !matched.is_synchronous) return;
    waits_.Add(shard_, {call.begin_ns, cause.begin_ns, call.track, cause.track, 0,
                        WaitKind::kLateReceiver});
  }

  // A small message needs no receive. But its send may not end until the receiver has been in some
  // call of MPI's, to acknowledge it or to make room. Nothing else makes such a send long.
  void AddHeldSend(const CallSpan& call, const MatchedReceive& matched) {
    constexpr int64_t kLongSendNs = 200'000;
    if (call.end_ns - call.begin_ns < kLongSendNs || matched.is_large) return;
    const Role role = catalog_.RoleAt(call.site);
    if (role != Role::kSend && role != Role::kWait && role != Role::kTest) return;
    waits_.Add(shard_, {call.begin_ns, call.end_ns, call.track, matched.posting.track, 0,
                        WaitKind::kLateReceiver});
  }

  void AddHalf(const Request& request, const Half& half) {
    const auto [entry, added] = halves_.try_emplace(request, half);
    if (added) return;
    const bool is_call = std::holds_alternative<CallSpan>(half);
    const auto* call = std::get_if<CallSpan>(is_call ? &half : &entry->second);
    const auto* matched = std::get_if<MatchedReceive>(is_call ? &entry->second : &half);
    if (call != nullptr && matched != nullptr) AddLateReceiver(*call, *matched);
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

  // In a collective with a root, the data may pass through any member, or be too large to send
  // eagerly. Each member is therefore taken to have waited for the last one that entered before it
  // returned.
  void AddRooted(std::span<const CollectivePart> parts) {
    const auto root = std::ranges::find_if(parts, &CollectivePart::is_root);
    if (root == parts.end()) return;
    by_entry_.clear();
    for (const CollectivePart& part : parts) by_entry_.push_back(&part);
    std::ranges::sort(by_entry_, {}, [](const CollectivePart* part) { return EntryOf(*part); });
    for (const CollectivePart& part : parts) {
      if (part.call.site == 0 || !(part.gives || part.gets)) continue;
      const auto later =
          std::ranges::upper_bound(by_entry_, part.call.end_ns, {}, &CollectivePart::entry_ns);
      const bool clocks_are_off = part.gets && root->entry_ns > part.call.end_ns;
      if (later == by_entry_.begin()) continue;
      const Wait wait = WaitOf(part, clocks_are_off ? *root : *later[-1], 0);
      if (wait.Length() > 0) waits_.Add(shard_, wait);
    }
    LinkRooted(parts, *root);
  }

  // In the schedule, each member that gets data depends on all members that give any.
  void LinkRooted(std::span<const CollectivePart> parts, const CollectivePart& root) {
    const CollectivePart* last = &root;
    for (const CollectivePart& part : parts) {
      if (part.gives && part.entry_ns > last->entry_ns) last = &part;
    }
    if (!links_.Begin(last->entry_ns)) return;
    for (const CollectivePart& part : parts) {
      if (part.gives || part.is_root) links_.Enter(part.entry_track, part.entry_ns);
      if (part.gets && part.call.site != 0 && last->entry_ns <= part.call.end_ns)
        links_.Leave(WaitOf(part, *last, 0), HopsAmong(parts.size()));
    }
  }

  static Wait WaitOf(const CollectivePart& part, const CollectivePart& cause, uint32_t group) {
    return {part.call.begin_ns,
            std::min(cause.entry_ns, part.call.end_ns),
            part.call.track,
            cause.entry_track,
            group,
            WaitKind::kCollective};
  }

  const uint32_t shard_;
  const Catalog& catalog_;
  WaitSorter& waits_;
  LinkLog& links_;
  std::vector<const CollectivePart*> by_entry_;
  tsl::robin_map<Request, Half, RequestHash> halves_;       // Whichever came first.
  std::map<std::pair<Channel, int64_t>, CallSpan> probes_;  // With their begin.
};

MpiWaits::MpiWaits(const Job& job, WaitSorter& waits)
    : catalog_(job.run.catalog), waits_(waits), shards_(job.shards()) {}

MpiWaits::~MpiWaits() = default;

ShardObserver& MpiWaits::OfShard(uint32_t shard) {
  return *(shards_[shard] = std::make_unique<Shard>(shard, catalog_, waits_));
}

void AddFinalizeWaits(const Job& job, const Tracks& tracks, WaitSorter& waits) {
  // By the first rank of each world: the track that entered last.
  std::map<uint32_t, uint32_t> lasts;
  const auto rank_of = [&](uint32_t track) -> const RankTrace& {
    return job.run.ranks[tracks[track].rank];
  };
  // A rank whose last calls were left out may have done anything meanwhile.
  const auto takes_part = [&](uint32_t track) {
    return tracks[track].finalizes_ns && !rank_of(track).process.mpi_alone &&
           !rank_of(track).ends_paused;
  };
  for (uint32_t track = 0; track < tracks.size(); ++track) {
    if (!takes_part(track)) continue;
    uint32_t& last = lasts.try_emplace(rank_of(track).first_rank, track).first->second;
    if (tracks[track].finalizes_ns > tracks[last].finalizes_ns) last = track;
  }
  job.ForEachShard([&](uint32_t shard) {
    for (const uint32_t rank : job.sharding.ranks[shard]) {
      for (const uint32_t track : tracks.OfRank(rank)) {
        if (!takes_part(track)) continue;
        const uint32_t last = lasts.at(rank_of(track).first_rank);
        // It needs no link, since a replay ends with its last track.
        waits.AddUnlinked(
            shard, {tracks[track].finalizes_ns.value_or(0),
                    std::min(tracks[last].finalizes_ns.value_or(0), tracks[track].finalized_ns),
                    track, last, 0, WaitKind::kFinalize});
      }
    }
  });
}

}  // namespace libprof
