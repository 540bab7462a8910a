#include "merge/analyse/last_seen.h"

#include <fmt/format.h>

#include "merge/analyse/life.h"
#include "merge/analyse/status/status.h"
#include "merge/base/words.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr size_t kMaxGroups = 6;

}  // namespace

void LastSeen::OnEvent(uint32_t rank, const RunEvent& event) {
  if (run_.ranks[rank].finished || event.kind == Event::Kind::kContinued) return;
  Place seen{.since_ns = event.end_ns};
  if (!event.steps.empty()) {
    seen.shape = event.steps.front().shape;
  } else if (!event.polls.empty()) {
    seen.shape.site = static_cast<uint32_t>(event.polls.back().shape);
  }
  if (seen.shape.site == 0) return;
  if (event.kind == Event::Kind::kUnfinished) seen.state = State::kInside;
  // Some MPIs return from it, and leave the killing to the launcher.
  if (catalog_.FunctionAt(seen.shape.site) == "MPI_Abort") seen.state = State::kAborting;

  // Of a rank's threads, one that aborted says most, and then one that is in a call.
  const auto weight = [](const Place& place) {
    return std::tuple(place.state == State::kAborting, place.state == State::kInside,
                      place.shape.site != 0, place.since_ns);
  };
  if (weight(seen) >= weight(ranks_[rank])) ranks_[rank] = seen;
}

std::string LastSeen::Describe(const Place& place, bool alone) const {
  const Shape& shape = place.shape;
  std::string text = (place.state == State::kOutside ? "outside MPI after " : "in ") +
                     Printable(catalog_.FunctionAt(shape.site));
  const Role role = RoleOf(catalog_.FunctionAt(shape.site));
  const bool message = role >= Role::kSend && role <= Role::kProbe;
  if (alone && message && place.state == State::kInside && shape.peer >= 0) {
    text += fmt::format(" {} rank {}", role <= Role::kBufferedSend ? "to" : "from", shape.peer);
    if (shape.tag >= 0) text += fmt::format(" with tag {}", shape.tag);
  }
  return text;
}

// Otherwise the end of its trace is not where it was.
bool LastSeen::IsKnown(size_t rank) const {
  const RankTrace& trace = run_.ranks[rank];
  // A thread that is between two chunks has nothing in its buffer.
  const bool has_end =
      trace.lost_calls == 0 || std::ranges::any_of(trace.threads, [](const ThreadTrace& thread) {
        return thread.wants.has_value();
      });
  return ranks_[rank].shape.site != 0 && has_end && !trace.ends_paused &&
         (!trace.tail_unknown || trace.has_old_copies);
}

// A launcher kills the rest within milliseconds of the first, which is finer than the pulse. Of
// those that stopped together, one that was outside MPI or got there first is what the others
// waited for.
std::optional<LastSeen::First> LastSeen::FirstToStop() const {
  std::vector<std::pair<size_t, Life>> stopped;
  int64_t latest_ns = std::numeric_limits<int64_t>::max();  // By when one had stopped.
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const Life life = LifeOf(run_.ranks[i]);
    if (life.IsAlive() || life.state == RankState::kFinished) continue;
    stopped.emplace_back(i, life);
    if (life.slack_ns) latest_ns = std::min(latest_ns, life.seen_ns + *life.slack_ns);
  }
  std::erase_if(stopped, [&](const auto& rank) { return rank.second.seen_ns > latest_ns; });
  if (stopped.empty()) return std::nullopt;
  const auto [index, life] = std::ranges::min(stopped, {}, [&](const auto& rank) {
    const Place& place = ranks_[rank.first];
    return std::tuple(!rank.second.EndedItself(), !IsKnown(rank.first), place.state,
                      place.since_ns);
  });
  const bool certain = stopped.size() == 1 || life.EndedItself();
  const bool had_waited =
      ranks_[index].state == State::kInside && life.seen_ns - ranks_[index].since_ns >= kLongWaitNs;
  if (!certain && had_waited) return First{};
  std::string where = IsKnown(index) ? Describe(ranks_[index], true) : "in no traced call";
  if (life.state == RankState::kAborted) where = "in MPI_Abort";
  if (life.exit_status) where += fmt::format(", by exiting with status {}", *life.exit_status);
  return First{run_.ranks[index].process.rank, certain, where};
}

void LastSeen::AddWarning(std::vector<std::string>& warnings) const {
  struct Group {
    Place earliest;
    std::vector<uint32_t> ranks;
  };
  std::vector<Group> groups;
  std::map<std::pair<State, std::string>, size_t> indices;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const Place& place = ranks_[i];
    if (!IsKnown(i)) continue;
    const auto [index, added] =
        indices.try_emplace({place.state, catalog_.FunctionAt(place.shape.site)}, groups.size());
    Group& group = added ? groups.emplace_back(Group{place}) : groups[index->second];
    if (place.since_ns < group.earliest.since_ns) group.earliest = place;
    group.ranks.push_back(run_.ranks[i].process.rank);
  }
  const std::optional<First> first = run_.ranks.size() > 1 ? FirstToStop() : std::nullopt;
  if (groups.empty() && !first) return;
  std::ranges::stable_sort(groups, {}, [](const Group& group) {
    return std::pair(group.earliest.state, group.earliest.since_ns);
  });

  std::string text;
  if (first && !first->rank) {
    text = "the ranks stopped together while they all waited, as when a hung job is cancelled.";
  } else if (first && first->certain) {
    text = fmt::format("rank {} stopped first, {}.", *first->rank, first->where);
  } else if (first) {
    text = fmt::format(
        "the ranks stopped together. If the job was not cancelled, rank {} most likely "
        "stopped first, {}.",
        *first->rank, first->where);
  }
  if (!groups.empty()) {
    text += first ? "\nWhen" : "when";
    text += " last seen, in time from the run's start (`prof status` says more):";
  }
  for (size_t i = 0; i < std::min(groups.size(), kMaxGroups); ++i) {
    text += fmt::format("\n  {}: {}, from {}", Ranks(groups[i].ranks),
                        Describe(groups[i].earliest, groups[i].ranks.size() == 1),
                        Duration(groups[i].earliest.since_ns));
  }
  if (groups.size() > kMaxGroups) {
    text += fmt::format("\n  and ranks in {}", Count(groups.size() - kMaxGroups, "other place"));
  }
  warnings.push_back(std::move(text));
}

}  // namespace libprof
