#include "merge/analyse/findings/efficiency.h"

#include "merge/base/numbers.h"

namespace libprof {
namespace {

// By a tenth, and by enough to matter to the run.
bool IsSlow(int64_t compute_ns, int64_t usual_ns, int64_t run_ns) {
  return compute_ns - usual_ns > std::max(usual_ns / 10, run_ns / 20);
}

// Returns its time with no regard to the scope.
int64_t MeasureRank(uint32_t index, const Scope& scope, const std::vector<TrackTimes>& times,
                    Analysis& analysis) {
  const Tracks& tracks = analysis.tracks;
  RankAnalysis& rank = analysis.ranks[index];
  Track all;
  for (const uint32_t at : tracks.OfRank(index)) {
    const Track& track = tracks[at];
    all.Cover(track.begin_ns, track.end_ns);
    if (!all.started_ns) all.started_ns = track.started_ns;
    all.finalizes_ns = std::max({all.finalizes_ns, track.finalizes_ns, times[at].released_ns});
    rank.wait_ns = std::max(rank.wait_ns, times[at].wait_ns);
    rank.gpu_wait_ns = std::max(rank.gpu_wait_ns, times[at].gpu_wait_ns);
  }
  if (all.IsEmpty()) return 0;
  const std::optional<uint32_t> main = tracks.Main(index);
  const TrackTimes own = main ? times[*main] : TrackTimes();
  const Interval liveness{all.started_ns.value_or(all.begin_ns),
                          all.finalizes_ns.value_or(all.end_ns)};
  rank.traced_ns =
      std::max({scope.Analysed(index).Overlap(liveness.begin_ns, liveness.end_ns) - own.untraced_ns,
                rank.wait_ns, rank.gpu_wait_ns});
  rank.outside_ns = std::min(own.outside_ns, rank.traced_ns);
  rank.main_wait_ns = own.wait_ns + own.gpu_wait_ns;
  if (!rank.is_shown) return 0;
  AddTime(analysis.traced_ns, rank.traced_ns);
  AddTime(analysis.wait_ns, rank.wait_ns);
  analysis.analysed_ns = std::max(analysis.analysed_ns, rank.traced_ns);
  return liveness.end_ns - liveness.begin_ns;
}

// Of the thread that stands for the rank. What a pause left out is neither MPI nor compute.
WorkingTime OfMainThread(const RankTrace& trace, uint32_t rank, WorkingTime time,
                         const Tracks& tracks, const std::vector<TrackTimes>& times) {
  const std::optional<uint32_t> main = tracks.Main(rank);
  for (const uint32_t track : tracks.OfRank(rank)) {
    if (track == main && !trace.dropped) time.wall_ns -= times[track].untraced_ns;
    if (track == main) time.mpi_ns += times[track].between_polls_ns;
    if (track != main && tracks[track].thread)
      time.mpi_ns -= std::min(time.mpi_ns, tracks[track].busy_ns);
  }
  time.wall_ns = std::max<int64_t>(time.wall_ns, 0);
  time.mpi_ns = std::clamp<int64_t>(time.mpi_ns, 0, time.wall_ns);
  return time;
}

// A job may use MPI only to start, and NCCL for all else.
bool RunsOnGpus(const std::vector<std::optional<WorkingTime>>& working, const Analysis& analysis) {
  double mpi_ns = 0;
  for (const auto& time : working)
    mpi_ns += static_cast<double>(time.value_or(WorkingTime{}).mpi_ns);
  double nccl_ns = 0;
  for (const WaitTotal& wait : analysis.waits) {
    if (wait.kind == WaitKind::kNccl) nccl_ns += static_cast<double>(wait.time_ns);
  }
  return !analysis.gpu_compute_ns.empty() && nccl_ns >= mpi_ns;
}

void FindSlow(const Run& run, const Analysis& analysis, Efficiency& efficiency) {
  const std::vector<RankAnalysis>& ranks = analysis.ranks;
  const auto compute_of = [&](uint32_t rank) {
    return ranks[rank].is_shown && analysis.IsWorker(rank) ? ranks[rank].compute_ns : std::nullopt;
  };
  std::vector<int64_t> times_ns;
  std::map<std::string, std::pair<Spread, std::vector<uint32_t>>> hosts;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    const std::optional<int64_t> ns = compute_of(rank);
    if (!ns) continue;
    times_ns.push_back(*ns);
    auto& [spread, members] = hosts[run.ranks[rank].process.host];
    spread.Add(*ns);
    members.push_back(rank);
  }
  efficiency.median_ns = Median(times_ns);
  // The slowest of many is some way above the median by chance alone.
  for (int64_t& ns : times_ns) ns = std::abs(ns - efficiency.median_ns);
  const int64_t deviation_ns = Median(times_ns);
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    const int64_t ns = compute_of(rank).value_or(0);
    if (IsSlow(ns, efficiency.median_ns, efficiency.run_ns) &&
        (ns - efficiency.median_ns) / 7 > deviation_ns) {
      efficiency.slow_ranks.push_back({rank, ns - efficiency.median_ns});
    }
  }
  std::ranges::stable_sort(efficiency.slow_ranks, std::greater(), &Efficiency::SlowRank::extra_ns);

  times_ns.clear();
  for (const auto& [host, own] : hosts) times_ns.push_back(own.first.Mean());
  const int64_t usual_ns = Median(times_ns);
  for (const auto& [host, own] : hosts) {
    // One slow rank says nothing about its host.
    if (own.first.count > 1 && IsSlow(own.first.min_ns, usual_ns, efficiency.run_ns)) {
      efficiency.slow_hosts.push_back({host, own.second, own.first.Mean() - usual_ns});
    }
  }
  std::ranges::stable_sort(efficiency.slow_hosts, std::greater(), &Efficiency::SlowHost::extra_ns);
}

}  // namespace

void MeasureEfficiency(const Run& run, const Scope& scope,
                       const std::vector<std::optional<WorkingTime>>& working,
                       const std::vector<TrackTimes>& tracks, Analysis& analysis) {
  Efficiency& efficiency = analysis.efficiency;
  efficiency.of_gpus = RunsOnGpus(working, analysis);
  int64_t longest_ns = 0;
  for (uint32_t index = 0; index < analysis.ranks.size(); ++index) {
    if (run.ranks[index].IsHelper()) continue;
    longest_ns = std::max(longest_ns, MeasureRank(index, scope, tracks, analysis));
    RankAnalysis& rank = analysis.ranks[index];
    const auto on_gpu = analysis.gpu_compute_ns.find(index);
    const std::optional<WorkingTime>& own = working[index];
    if (efficiency.of_gpus && on_gpu != analysis.gpu_compute_ns.end()) {
      rank.compute_ns = on_gpu->second;
      efficiency.run_ns = std::max({efficiency.run_ns, rank.traced_ns, on_gpu->second});
    } else if (!efficiency.of_gpus && own) {
      const WorkingTime time = OfMainThread(run.ranks[index], index, *own, analysis.tracks, tracks);
      rank.compute_ns = time.wall_ns - time.mpi_ns;
      efficiency.run_ns = std::max(efficiency.run_ns, time.wall_ns);
    }
    if (rank.compute_ns && rank.is_shown) efficiency.compute.Add(*rank.compute_ns, index);
  }
  // The tracks do not reach into what was dropped from their start.
  if (scope.has_dropped()) longest_ns = std::max(longest_ns, efficiency.run_ns);
  if (longest_ns > 0)
    analysis.analysed_share = std::min(Ratio(analysis.analysed_ns, longest_ns), 1.0);
  if (efficiency.compute.count == 0) {
    efficiency.unavailable = {Diagnostic::Code::kNoWorkTraced};
  } else if (efficiency.compute.max_ns <= 0) {
    efficiency.unavailable = {Diagnostic::Code::kNoTimeOutsideMpi};
  } else {
    FindSlow(run, analysis, efficiency);
  }
}

}  // namespace libprof
