#include "merge/match/nccl_matcher.h"

#include <list>
#include <queue>

namespace libprof {
namespace {

class NcclMatcher {
 public:
  NcclMatcher(const Run& run, const std::function<void(const NcclMatch&)>& observe)
      : observe_(observe) {
    for (const RankTrace& rank : run.ranks) {
      for (const ActivityTrace::Membership& membership : rank.activities.memberships) {
        traced_[membership.communicator].insert(membership.member_plus_one);
      }
    }
  }

  void Add(const NcclPart& part) {
    const NcclOperation& own = part.operation;
    const bool message = IsPointToPoint(own.function);
    if (own.communicator == 0 || own.sequence_plus_one == 0 ||
        own.function == NcclFunction::kOther || (message && own.member_plus_one == 0)) {
      return observe_({{part}, own.members == 1});
    }
    const auto open = Find(KeyOf(own), part);
    open->match.parts.push_back(part);
    ++held_;
    const std::multiset<uint32_t>& traced = traced_[own.communicator];
    const size_t expected =
        message ? 1 + (traced.contains(own.peer_plus_one) ? 1 : 0) : traced.size();
    if (open->match.parts.size() >= expected) Close(open);
    // A member that has stopped leaves all later ones open.
    while (held_ > kMaxHeld) Close(open_.begin());
  }

  void Finish() {
    while (!open_.empty()) Close(open_.begin());
  }

 private:
  // Communicator, sequence, function and, for a message, sender and receiver.
  using Key = std::tuple<uint64_t, uint64_t, NcclFunction, uint32_t, uint32_t>;
  struct Open;
  using Index = std::multimap<Key, std::list<Open>::iterator>;
  struct Open {
    NcclMatch match;
    std::set<std::tuple<uint32_t, uint32_t, NcclFunction>> arrived;
    Index::iterator entry;
  };
  static constexpr size_t kMaxHeld = size_t{1} << 18;

  static Key KeyOf(const NcclOperation& own) {
    if (!IsPointToPoint(own.function)) {
      return {own.communicator, own.sequence_plus_one, own.function, 0, 0};
    }
    const bool sends = own.function == NcclFunction::kSend;
    return {own.communicator, own.sequence_plus_one, NcclFunction::kSend,
            sends ? own.member_plus_one : own.peer_plus_one,
            sends ? own.peer_plus_one : own.member_plus_one};
  }

  // NCCL does not count what it captures into a graph, so a member may use a key more than once.
  std::list<Open>::iterator Find(const Key& key, const NcclPart& part) {
    const std::tuple who(part.rank, part.operation.member_plus_one, part.operation.function);
    for (auto [entry, last] = index_.equal_range(key); entry != last; ++entry) {
      if (entry->second->arrived.insert(who).second) return entry->second;
    }
    const auto added = open_.insert(open_.end(), {.arrived = {who}});
    added->entry = index_.emplace(key, added);
    return added;
  }

  void Close(std::list<Open>::iterator open) {
    NcclMatch& match = open->match;
    const NcclOperation& first = match.parts.front().operation;
    const size_t traced = std::max<size_t>(traced_[first.communicator].size(), 2);
    const size_t members = first.members != 0 ? first.members : traced;
    match.whole = match.parts.size() == (IsPointToPoint(first.function) ? 2 : members);
    observe_(match);
    held_ -= match.parts.size();
    index_.erase(open->entry);
    open_.erase(open);
  }

  const std::function<void(const NcclMatch&)>& observe_;
  std::map<uint64_t, std::multiset<uint32_t>> traced_;  // The members with a trace, by hash.
  std::list<Open> open_;                                // Oldest first.
  Index index_;
  size_t held_ = 0;
};

NcclPart PartOf(const Run& run, uint32_t rank, const NcclOperation& operation) {
  const TickScale& scale = run.ranks[rank].scale;
  const bool timed = operation.has_kernel;
  return {rank, operation, scale.Time(timed ? operation.begin_ticks : operation.called_ticks),
          scale.Time(timed ? operation.end_ticks : operation.called_ticks)};
}

}  // namespace

void MatchNccl(const Run& run, const NcclLog& log,
               const std::function<void(const NcclMatch&)>& observe) {
  std::vector<NcclLog::Reader> readers;
  using Turn = std::pair<int64_t, uint32_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  const auto queue = [&](uint32_t rank) {
    if (const NcclOperation* next = readers[rank].Peek()) {
      turns.emplace(run.ranks[rank].scale.Time(next->called_ticks), rank);
    }
  };
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    readers.emplace_back(log, rank);
    queue(rank);
  }

  NcclMatcher matcher(run, observe);
  while (!turns.empty()) {
    const uint32_t rank = turns.top().second;
    turns.pop();
    matcher.Add(PartOf(run, rank, *readers[rank].Peek()));
    readers[rank].Pop();
    queue(rank);
  }
  matcher.Finish();
}

}  // namespace libprof
