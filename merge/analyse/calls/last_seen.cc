#include "merge/analyse/calls/last_seen.h"

#include "merge/analyse/liveness.h"

namespace libprof {
namespace {

bool HasItsEnd(const RankTrace& trace) {
  // A thread that is between two chunks has nothing in its buffer.
  const bool has_end =
      trace.lost_calls == 0 || std::ranges::any_of(trace.threads, [](const ThreadTrace& thread) {
        return thread.pending.has_value();
      });
  return has_end && !trace.ends_paused && (!trace.tail_unknown || trace.has_old_copies);
}

}  // namespace

void NoteLastSeen(const Slice& slice, const Catalog& catalog, LastSeen& seen) {
  using enum LastSeen::State;
  if (slice.kind == EventKind::kContinued) return;
  LastSeen now{slice.kind == EventKind::kUnfinished ? kInside : kOutside,
               slice.polls.empty() ? static_cast<const Shape&>(slice.shape())
                                   : Shape{.site = slice.polls.back().shape->site},
               slice.end_ns};
  // Some MPIs return from it, and leave the killing to the launcher.
  if (catalog.RoleAt(now.shape.site) == Role::kAbort) now.state = kAborting;
  // Of a rank's threads, one that aborted says most, and then one that is in a call.
  const auto weight = [](const LastSeen& any) {
    return std::tuple(any.state == kAborting, any.state == kInside, any.shape.site != 0,
                      any.since_ns);
  };
  if (weight(now) >= weight(seen)) seen = now;
}

// A launcher kills the rest within milliseconds of the first, which is finer than the heartbeat. Of
// those that stopped together, one that was outside MPI or got there first is what the others
// waited for.
std::optional<FirstToStop> FindFirstToStop(const Run& run, std::vector<LastSeen>& seen) {
  std::vector<std::pair<size_t, Liveness>> stopped;
  int64_t latest_ns = kNeverNs;  // By when one had stopped.
  for (size_t at = 0; at < seen.size(); ++at) {
    if (!HasItsEnd(run.ranks[at])) seen[at].shape.site = 0;
    const Liveness liveness = LivenessOf(run.ranks[at]);
    if (liveness.IsAlive() || liveness.state == RankState::kFinished) continue;
    stopped.emplace_back(at, liveness);
    if (liveness.slack_ns) latest_ns = std::min(latest_ns, liveness.seen_ns + *liveness.slack_ns);
  }
  std::erase_if(stopped, [&](const auto& rank) { return rank.second.seen_ns > latest_ns; });
  if (stopped.empty()) return std::nullopt;
  // Without MPI, a rank also exits in failure because its peer has died, so only the times tell.
  if (std::ranges::any_of(stopped, [](const auto& rank) { return rank.second.failed; })) {
    const auto [index, liveness] = std::ranges::min(stopped, {}, [](const auto& rank) {
      return rank.second.seen_ns + (rank.second.EndedItself() ? 0 : int64_t{Heartbeat::kPeriodNs});
    });
    return FirstToStop{run.ranks[index].process.rank, stopped.size() == 1, seen[index], false,
                       liveness.exit_status};
  }
  const auto [index, liveness] = std::ranges::min(stopped, {}, [&](const auto& rank) {
    const LastSeen& own = seen[rank.first];
    return std::tuple(!rank.second.EndedItself(), own.shape.site == 0, own.state, own.since_ns);
  });
  const bool certain = stopped.size() == 1 || liveness.EndedItself();
  const bool had_waited = seen[index].state == LastSeen::State::kInside &&
                          liveness.seen_ns - seen[index].since_ns >= kLongWaitNs;
  // Nothing then tells one from another.
  if (!certain && seen[index].shape.site == 0 && !run.ranks[index].process.UsesMpi())
    return std::nullopt;
  if (!certain && had_waited) return FirstToStop{};
  return FirstToStop{run.ranks[index].process.rank, certain, seen[index],
                     liveness.state == RankState::kAborted, liveness.exit_status};
}

}  // namespace libprof
