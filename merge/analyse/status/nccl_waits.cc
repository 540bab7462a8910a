#include "merge/analyse/status/nccl_waits.h"

#include "merge/match/launches.h"

namespace libprof {
namespace {

constexpr size_t kRecentOperations = 256;

// Each function of a communicator is numbered apart, and for messages each peer.
using Track = std::pair<NcclFunction, uint32_t>;

Track TrackOf(const NcclOperation& operation) {
  return {operation.function, IsPointToPoint(operation.function) ? operation.peer_plus_one : 0};
}

class NcclWaits {
 public:
  NcclWaits(const Run& run, Status& status)
      : run_(run), status_(status), recent_(run.ranks.size()) {}

  void Read(uint32_t at, ReadContext& context) {
    LaunchJoiner joiner(run_.ranks[at], context, [&](const NcclOperation& operation) {
      if (operation.communicator == 0 || operation.sequence_plus_one == 0 ||
          operation.sequence_plus_one > kFirstCaptured ||
          operation.function == NcclFunction::kOther) {
        return;
      }
      Communicator& communicator = communicators_[operation.communicator];
      uint64_t& made = communicator[{operation.member_plus_one, at}][TrackOf(operation)];
      made = std::max(made, operation.sequence_plus_one);
      if (operation.has_kernel) return;
      recent_[at].push_back(operation);
      if (recent_[at].size() > kRecentOperations) recent_[at].pop_front();
    });
    while (joiner.Next()) {
    }
  }

  void Find(uint32_t at) {
    RankStatus& rank = status_.ranks[at];
    for (const NcclOperation& operation : recent_[at]) {
      const std::optional<uint32_t> group = GroupOf(operation);
      if (!group) continue;
      const int64_t called_ns = run_.ranks[at].scale.Time(operation.called_ticks);
      rank.nccl = {operation, std::max<int64_t>(rank.liveness.seen_ns - called_ns, 0), *group};
      return;
    }
  }

 private:
  using Made = std::map<Track, uint64_t>;
  // By its own rank plus one, and its index into Run::ranks.
  using Communicator = std::map<std::pair<uint32_t, uint32_t>, Made>;

  bool IsWhole(uint32_t at) const {
    const RankTrace& rank = run_.ranks[at];
    return rank.activities.lost == 0 && !rank.dropped;
  }

  // Across a gap, only a member that made the one before is known not to have made this one.
  bool Lacks(uint32_t at, const Made& made, const Track& track, uint64_t sequence_plus_one) const {
    if (run_.ranks[at].activities.paused != 0 || !status_.ranks[at].is_known) return false;
    const auto found = made.find(track);
    const uint64_t count = found != made.end() ? found->second : 0;
    return IsWhole(at) ? count < sequence_plus_one : count + 1 == sequence_plus_one;
  }

  // A member is known by its operations. Of one with none, only that it may be any other rank.
  void AddSilent(const NcclOperation& operation, const Communicator& communicator, uint32_t silent,
                 Status::Absent& absent) const {
    std::set<uint32_t> seen;
    for (const auto& [member, made] : communicator) seen.insert(member.second);
    std::vector<uint32_t> others;
    for (uint32_t at = 0; at < run_.ranks.size(); ++at) {
      if (seen.contains(at) || run_.ranks[at].child_of) continue;
      if (!Lacks(at, {}, {}, operation.sequence_plus_one)) return;
      others.push_back(status_.ranks[at].rank);
    }
    if (run_.missing_ranks.size() + run_.unlisted_ranks.size() != 0) return;
    if (others.size() != silent) absent.unnamed = silent;
    if (others.size() == silent)
      absent.ranks.insert(absent.ranks.end(), others.begin(), others.end());
  }

  Status::Absent AbsentFrom(const NcclOperation& operation) const {
    const Communicator& communicator = communicators_.at(operation.communicator);
    const bool message = IsPointToPoint(operation.function);
    if (message && operation.member_plus_one == 0) return {};
    const Track track =
        !message ? TrackOf(operation)
                 : Track(operation.function == NcclFunction::kSend ? NcclFunction::kReceive
                                                                   : NcclFunction::kSend,
                         operation.member_plus_one);
    const auto first =
        message ? communicator.lower_bound({operation.peer_plus_one, 0}) : communicator.begin();
    const auto last =
        message ? communicator.lower_bound({operation.peer_plus_one + 1, 0}) : communicator.end();
    Status::Absent absent;
    uint32_t known = 0;
    for (auto member = first; member != last && member != communicator.end(); ++member, ++known) {
      const uint32_t at = member->first.second;
      if (Lacks(at, member->second, track, operation.sequence_plus_one))
        absent.ranks.push_back(status_.ranks[at].rank);
    }
    const uint32_t wanted = message ? 1 : operation.members;
    if (known < wanted) AddSilent(operation, communicator, wanted - known, absent);
    std::ranges::sort(absent.ranks);
    absent.ranks.erase(std::unique(absent.ranks.begin(), absent.ranks.end()), absent.ranks.end());
    return absent;
  }

  std::optional<uint32_t> GroupOf(const NcclOperation& operation) {
    const uint32_t sender = IsPointToPoint(operation.function) ? operation.member_plus_one : 0;
    const auto [entry, added] = groups_.try_emplace(
        {operation.communicator, TrackOf(operation), sender, operation.sequence_plus_one});
    if (!added) return entry->second;
    Status::Absent absent = AbsentFrom(operation);
    if (absent.ranks.empty() && absent.unnamed == 0) return std::nullopt;
    status_.nccl_absent.push_back(std::move(absent));
    return entry->second = static_cast<uint32_t>(status_.nccl_absent.size() - 1);
  }

  const Run& run_;
  Status& status_;
  std::map<uint64_t, Communicator> communicators_;
  std::vector<std::deque<NcclOperation>> recent_;  // Those that have not been seen to run.
  std::map<std::tuple<uint64_t, Track, uint32_t, uint64_t>, std::optional<uint32_t>> groups_;
};

}  // namespace

void FindNcclWaits(const Run& run, ReadContext& context, Status& status) {
  NcclWaits waits(run, status);
  for (uint32_t at = 0; at < run.ranks.size(); ++at) {
    if (!run.ranks[at].activities.memberships.empty()) waits.Read(at, context);
  }
  for (uint32_t at = 0; at < run.ranks.size(); ++at) {
    if (!run.ranks[at].finished && run.ranks[at].activities.paused == 0) waits.Find(at);
  }
}

}  // namespace libprof
