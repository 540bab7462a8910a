#include "merge/match/nccl_matcher.h"

#include <set>

#include "merge/exec/pacer.h"
#include "merge/exec/shuffle.h"
#include "merge/match/collective_matcher.h"
#include "merge/match/launches.h"
#include "proto/hash.h"

namespace libprof {
namespace {

// Communicator, sequence, function and, for a message, sender and receiver.
using NcclKey = std::tuple<uint64_t, uint64_t, NcclFunction, uint32_t, uint32_t>;

// NCCL does not count what it captures into a graph, so a member may use a key more than once.
struct NcclUse {
  NcclKey key;
  uint64_t use = 0;

  bool operator==(const NcclUse&) const = default;

  struct Hash {
    size_t operator()(const NcclUse& own) const noexcept {
      const auto& [communicator, sequence, function, from, to] = own.key;
      return HashWords(
          {communicator, sequence, static_cast<uint64_t>(function), from, to, own.use});
    }
  };
};

// Nothing for one that cannot be matched.
std::optional<NcclKey> KeyOf(const NcclOperation& own) {
  if (own.communicator == 0 || own.sequence_plus_one == 0 || own.function == NcclFunction::kOther)
    return std::nullopt;
  if (!IsPointToPoint(own.function))
    return NcclKey{own.communicator, own.sequence_plus_one, own.function, 0, 0};
  if (own.member_plus_one == 0) return std::nullopt;
  const bool sends = own.function == NcclFunction::kSend;
  return NcclKey{own.communicator, own.sequence_plus_one, NcclFunction::kSend,
                 sends ? own.member_plus_one : own.peer_plus_one,
                 sends ? own.peer_plus_one : own.member_plus_one};
}

NcclPart PartOf(const Run& run, uint32_t rank, const NcclOperation& operation) {
  const TickScale& scale = run.ranks[rank].scale;
  const bool timed = operation.has_kernel;
  return {rank, operation, scale.Time(timed ? operation.begin_ticks : operation.called_ticks),
          scale.Time(timed ? operation.end_ticks : operation.called_ticks)};
}

// The members with a trace, by communicator.
using NcclMembers = std::map<uint64_t, std::multiset<uint32_t>>;

class NcclShard {
 public:
  using Observe = std::function<void(uint32_t, const NcclMatch&)>;

  NcclShard(const Job& job, uint32_t shard, const NcclLog& log, const NcclMembers& traced,
            const Observe& observe)
      : job_(job),
        shard_(shard),
        ranks_(job.sharding.ranks[shard]),
        traced_(traced),
        observe_(observe) {
    for (const uint32_t rank : ranks_) {
      pacer_.Add(static_cast<uint32_t>(readers_.size()));
      readers_.push_back(log[rank].Forwards());
    }
  }

  int64_t front_ns() const { return pacer_.front_ns(); }
  size_t held_parts() const { return matcher_.held(); }

  void Advance(int64_t slowest_ns, Shuffle<NcclPart>& parts) {
    constexpr size_t kRoundParts = size_t{1} << 14;
    const size_t turns = std::max<size_t>(kRoundParts / job_.run.ranks.size(), 4) * ranks_.size();
    pacer_.TakeRound(slowest_ns, turns, [&](uint32_t at) {
      if (const NcclOperation* next = readers_[at].Peek()) {
        Send(PartOf(job_.run, ranks_[at], *next), parts);
        readers_[at].Pop();
      }
      const NcclOperation* next = readers_[at].Peek();
      return next != nullptr ? job_.run.ranks[ranks_[at]].scale.Time(next->called_ticks) : kNeverNs;
    });
  }

  void Add(const NcclPart& part) {
    const NcclOperation& own = part.operation;
    const NcclKey key = KeyOf(own).value_or(NcclKey());
    Uses& uses = uses_[key];
    uint64_t& next = uses.next[{part.rank, own.member_plus_one, own.function}];
    next = std::max(next, uses.closed) + 1;
    uses.opened = std::max(uses.opened, next);
    const std::multiset<uint32_t>& traced = Traced(own.communicator);
    const size_t expected = IsPointToPoint(own.function)
                                ? 1 + (traced.contains(own.peer_plus_one) ? 1 : 0)
                                : traced.size();
    matcher_.Add({key, next}, part, expected, std::bind_front(&NcclShard::Close, this));
  }

  void CloseOlderHalf() { matcher_.CloseOlderHalf(std::bind_front(&NcclShard::Close, this)); }
  void CloseAll() { matcher_.CloseAll(std::bind_front(&NcclShard::Close, this)); }

 private:
  // Of one key. They close in order.
  struct Uses {
    std::map<std::tuple<uint32_t, uint32_t, NcclFunction>, uint64_t> next;  // By who made them.
    uint64_t opened = 0;
    uint64_t closed = 0;
  };

  const std::multiset<uint32_t>& Traced(uint64_t communicator) const {
    static const std::multiset<uint32_t> none;
    const auto found = traced_.find(communicator);
    return found != traced_.end() ? found->second : none;
  }

  void Send(const NcclPart& part, Shuffle<NcclPart>& parts) const {
    const std::optional<NcclKey> key = KeyOf(part.operation);
    if (!key) return observe_(shard_, {{part}, part.operation.members == 1});
    parts.Outbox(shard_, static_cast<uint32_t>(NcclUse::Hash()({*key}) % job_.shards()))
        .push_back(part);
  }

  void Close(const NcclUse& use, std::span<const NcclPart> parts, bool /*has_all_traced*/) {
    NcclMatch match{{parts.begin(), parts.end()}};
    std::ranges::stable_sort(match.parts, {}, [&](const NcclPart& part) {
      return std::pair(job_.run.ranks[part.rank].scale.Time(part.operation.called_ticks),
                       part.rank);
    });
    const NcclOperation& first = match.parts.front().operation;
    const size_t members =
        first.members != 0 ? first.members : std::max<size_t>(Traced(first.communicator).size(), 2);
    match.whole = match.parts.size() == (IsPointToPoint(first.function) ? 2 : members);
    observe_(shard_, match);
    Uses& uses = uses_[use.key];
    uses.closed = std::max(uses.closed, use.use);
    if (uses.closed >= uses.opened) uses_.erase(use.key);
  }

  const Job& job_;
  const uint32_t shard_;
  const std::vector<uint32_t>& ranks_;
  const NcclMembers& traced_;
  const Observe& observe_;
  std::vector<ScratchList<NcclOperation>::Reader> readers_;
  Pacer pacer_;
  std::map<NcclKey, Uses> uses_;
  CollectiveMatcher<NcclUse, NcclPart, NcclUse::Hash> matcher_;
};

}  // namespace

NcclLog ReadNcclLog(const Job& job) {
  const Run& run = job.run;
  NcclLog log(run.ranks.size(), ScratchList<NcclOperation>(ListStore(run.ranks.size())));
  job.ForEachShard([&](uint32_t shard) {
    ReadContext context(run.catalog, &job.executor.progress());
    for (const uint32_t rank : job.sharding.ranks[shard]) {
      if (run.ranks[rank].activities.memberships.empty()) continue;
      LaunchJoiner joiner(run.ranks[rank], context,
                          [&](const NcclOperation& operation) { log[rank].Add(operation); });
      while (joiner.Next()) {
      }
    }
  });
  return log;
}

void MatchNccl(const Job& job, const NcclLog& log, const NcclShard::Observe& observe,
               const std::function<void()>& between_rounds) {
  const auto most_parts = static_cast<int64_t>((size_t{1} << 18) + 64 * job.run.ranks.size());
  NcclMembers traced;
  for (const RankTrace& rank : job.run.ranks) {
    for (const ActivityTrace::Membership& membership : rank.activities.memberships)
      traced[membership.communicator].insert(membership.member_plus_one);
  }
  std::vector<std::unique_ptr<NcclShard>> shards(job.shards());
  job.ForEachShard([&](uint32_t shard) {
    shards[shard] = std::make_unique<NcclShard>(job, shard, log, traced, observe);
  });
  Shuffle<NcclPart> parts(job.executor, job.sharding.shards);
  int64_t slowest_ns = kLongAgoNs;
  int64_t held = 0;
  for (bool is_last = false; !is_last;) {
    is_last = slowest_ns == kNeverNs;
    job.ForEachShard([&](uint32_t shard) {
      NcclShard& own = *shards[shard];
      parts.Receive(shard, [&](const NcclPart& part) { own.Add(part); });
      if (is_last) return own.CloseAll();
      if (held > most_parts) own.CloseOlderHalf();
      own.Advance(slowest_ns, parts);
    });
    parts.Exchange();
    between_rounds();
    slowest_ns = kNeverNs;
    held = 0;
    for (const std::unique_ptr<NcclShard>& shard : shards) {
      if (!shard) continue;
      slowest_ns = std::min(slowest_ns, shard->front_ns());
      held += static_cast<int64_t>(shard->held_parts());
    }
    slowest_ns = job.executor.Least(slowest_ns);
    held = job.executor.Sum(held);
  }
}

}  // namespace libprof
