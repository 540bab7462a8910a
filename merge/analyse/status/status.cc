#include "merge/analyse/status/status.h"

#include "merge/analyse/status/findings.h"
#include "merge/analyse/status/in_flight.h"
#include "merge/analyse/status/nccl_waits.h"
#include "merge/analyse/status/places.h"
#include "merge/analyse/status/stacks.h"

namespace libprof {

std::vector<uint32_t> Status::Deadlocked() const {
  std::vector<uint32_t> all;
  for (const Diagnosis& finding : findings) {
    if (finding.kind == Diagnosis::Kind::kDeadlock)
      all.insert(all.end(), finding.ranks.begin(), finding.ranks.end());
  }
  std::ranges::sort(all);
  return all;
}

Status FindStatus(const Run& run, ReadContext& context) {
  Status status;
  std::vector<MpiState> mpi_states;
  const Members members(run);
  const bool all_finished = std::ranges::all_of(run.ranks, &RankTrace::finished);
  for (const RankTrace& trace : run.ranks) {
    RankStatus& rank = status.ranks.emplace_back(
        RankStatus{.rank = trace.process.rank,
                   .liveness = LivenessOf(trace),
                   .is_known = !trace.tail_unknown || trace.has_old_copies});
    const MpiState& mpi_state =
        mpi_states.emplace_back(all_finished ? MpiState() : ReadMpiState(trace, context));
    if (trace.activities.gpu && !trace.finished) {
      for (const UnfinishedWork& work : trace.activities.gpu->unfinished) {
        rank.gpu.push_back(
            {work, std::max<int64_t>(rank.liveness.seen_ns - trace.TimeAt(work.monotonic_ns), 0)});
      }
    }
    if (!trace.finished) FindStacksAndRanges(trace, context, rank);
    if (!rank.is_known) continue;
    rank.threads = LocateThreads(trace, mpi_state, rank.liveness.seen_ns, members, context.catalog);
    rank.unseen_threads = trace.progress_sources.threads -
                          std::min<uint32_t>(static_cast<uint32_t>(rank.threads.size()),
                                             trace.progress_sources.threads);
    rank.may_have_callbacks = trace.progress_sources.has_keyvals != 0;
    if (std::ranges::count(rank.threads, Role::kAbort, &ThreadStatus::role) != 0) {
      rank.liveness.state = RankState::kAborted;
    }
  }
  if (all_finished) return status;

  MatchInFlight(run, mpi_states, status);
  FindNcclWaits(run, context, status);
  const CollectiveOrder order(run, mpi_states, status, members, context.catalog);
  std::ranges::move(order.Disagreements(), std::back_inserter(status.findings));
  AddFindings(FindWaits(run, status, order, context.catalog), status);
  std::ranges::stable_sort(status.findings, {}, [](const Diagnosis& finding) {
    return std::pair(finding.kind, ~finding.waiting.size());
  });
  return status;
}

}  // namespace libprof
