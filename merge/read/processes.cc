#include "merge/read/processes.h"

#include <fmt/format.h>

#include <utility>

#include "merge/base/error.h"
#include "merge/read/activity_reader.h"
#include "merge/read/worlds.h"
#include "proto/format.h"

namespace libprof {
namespace {

bool HasOwnName(const RankTrace& trace) {
  return trace.path.filename() ==
         RankStem(trace.process.rank, trace.process.world) + std::string(kTraceSuffix);
}

// Otherwise its rank is from its environment, which it may have inherited.
bool HasRankFromMpi(const RankTrace& trace) {
  return trace.process.UsesMpi() && !trace.process.mpi_alone;
}

// In the largest of its communicators. Without one it sorts last.
uint32_t NcclRank(const RankTrace& trace) {
  const auto& memberships = trace.activities.memberships;
  const auto largest =
      std::ranges::max_element(memberships, {}, &ActivityTrace::Membership::members);
  return (largest != memberships.end() ? largest->member_plus_one : 0) - 1;
}

uint64_t CommonestLaunch(const Run& run) {
  std::map<uint64_t, size_t> votes;
  uint64_t launch = run.ranks.front().process.launch_id;
  for (const RankTrace& trace : run.ranks) {
    if (++votes[trace.process.launch_id] > votes[launch]) launch = trace.process.launch_id;
  }
  return launch;
}

// Keeps the launch that most traces belong to, and one trace of each of its ranks. Returns the
// other processes that it had.
std::vector<RankTrace> DropOtherLaunches(Run& run) {
  std::ranges::stable_sort(run.ranks, {}, [](const RankTrace& trace) {
    const bool by_mpi = HasRankFromMpi(trace);
    return std::tuple(trace.process.world, trace.process.rank, !by_mpi,
                      !by_mpi && trace.activities.memberships.empty(), trace.process.ancestors,
                      !HasOwnName(trace), by_mpi ? 0 : trace.process.start_unix_ns);
  });
  const uint64_t launch = CommonestLaunch(run);
  std::vector<RankTrace> kept;
  std::vector<RankTrace> children;
  std::set<uint64_t> processes;
  for (RankTrace& trace : run.ranks) {
    const bool same_world = !kept.empty() && kept.back().process.world == trace.process.world;
    const bool other_size =
        same_world && kept.back().process.world_size != trace.process.world_size;
    const bool same_rank = same_world && kept.back().process.rank == trace.process.rank;
    const bool by_mpi = HasRankFromMpi(trace);
    const bool repeated = !processes.insert(trace.process.id).second && !by_mpi;
    if (trace.process.launch_id != launch || (other_size && by_mpi)) {
      run.warnings.push_back(fmt::format(
          "{} is from another launch and was left out. Move it to its own run.", Show(trace.path)));
    } else if (repeated || (same_rank && by_mpi)) {
      run.warnings.push_back(fmt::format("{} is a second trace of rank {} and was left out.",
                                         Show(trace.path), trace.process.rank));
    } else {
      (same_rank || other_size ? children : kept).push_back(std::move(trace));
    }
  }
  run.ranks = std::move(kept);
  return children;
}

bool HasOpenRange(const RankTrace& trace) {
  Catalog catalog;
  ReadContext context = ReadContext::Filling(catalog);
  ActivityReader reader(trace, context);
  for (RunActivity activity; reader.Next(activity);) {
    if (activity.unfinished) return true;
  }
  return false;
}

// Whether it was there for as long as its parent, which was killed.
bool EndedWith(const RankTrace& trace, const RankTrace* parent) {
  constexpr uint64_t kTogetherNs = 5 * Heartbeat::kPeriodNs;
  return parent != nullptr && parent->heartbeat && parent->heartbeat->HasEnded() &&
         !parent->finished && trace.heartbeat &&
         trace.heartbeat->unix_ns + kTogetherNs >= parent->heartbeat->unix_ns;
}

// Its watcher has claimed the heartbeat, and the kernel has not marked that thread's end.
bool MayBeRunning(const RankTrace& trace) {
  return trace.heartbeat && !trace.heartbeat->HasEnded() && trace.heartbeat->owner != 0;
}

// A forked worker ends with _exit, which looks like a kill. It is excused if it was between tasks.
void MarkIdleWorkerFinished(RankTrace& trace, const RankTrace* parent) {
  if (trace.finished || trace.process.UsesMpi() || trace.tail_unknown) return;
  if (MayBeRunning(trace) || EndedWith(trace, parent)) return;
  trace.finished = trace.activities.memberships.empty() && !HasOpenRange(trace);
}

// With no launcher, the processes are the ranks: in NCCL's order, or else the parent first.
void RankEquals(Run& run, std::vector<RankTrace> others) {
  std::ranges::move(others, std::back_inserter(run.ranks));
  std::ranges::stable_sort(run.ranks, {}, [](const RankTrace& trace) {
    return std::pair(trace.process.ancestors, trace.process.pid);
  });
  for (size_t at = 1; at < run.ranks.size(); ++at)
    MarkIdleWorkerFinished(run.ranks[at], &run.ranks.front());
  std::ranges::stable_sort(run.ranks, {}, NcclRank);
  run.world_size = static_cast<uint32_t>(run.ranks.size());
  for (uint32_t rank = 0; rank < run.world_size; ++rank) run.ranks[rank].process.rank = rank;
}

// Such as the workers of a DataLoader, which have traces if they mark ranges.
bool AreFrameworksWorkers(const RankTrace& first, const std::vector<RankTrace>& others) {
  return !first.process.framework.empty() && std::ranges::all_of(others, [&](const RankTrace& own) {
    return own.process.ancestors > first.process.ancestors && own.threads.empty() &&
           !own.activities.gpu;
  });
}

}  // namespace

void AssignRanks(Run& run) {
  std::vector<RankTrace> children = DropOtherLaunches(run);
  JoinWorlds(run);
  if (run.world_size == 1 && !HasRankFromMpi(run.ranks.front()) &&
      !AreFrameworksWorkers(run.ranks.front(), children)) {
    return RankEquals(run, std::move(children));
  }
  uint32_t next = run.world_size;
  for (RankTrace& child : children) {
    const std::optional<uint32_t> parent = run.Find(static_cast<int32_t>(child.process.rank));
    MarkIdleWorkerFinished(child, parent ? &run.ranks[*parent] : nullptr);
    child.child_of = std::exchange(child.process.rank, next++);
    // What its status means is for its parent to say.
    child.failure_status = 0;
    run.ranks.push_back(std::move(child));
  }
}

}  // namespace libprof
