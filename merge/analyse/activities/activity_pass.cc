#include "merge/analyse/activities/activity_pass.h"

#include <deque>
#include <queue>

#include "merge/analyse/activities/device_time.h"
#include "merge/analyse/activities/gpu_waits.h"
#include "merge/analyse/activities/nccl_totals.h"
#include "merge/analyse/activities/totals.h"
#include "merge/read/definitions.h"
#include "proto/training.h"

namespace libprof {
namespace {

struct ShardActivities {
  ActivityTotals totals;
  NcclTotals nccl;
  std::map<uint32_t, int64_t> gpu_compute_ns;
  Losses losses;
};
LIBPROF_PACK(ShardActivities, totals, nccl, gpu_compute_ns, losses)

class ActivityShard {
 public:
  ActivityShard(const Job& job, uint32_t shard, Dependencies& found, WaitSorter& waits,
                NcclLog& log)
      : run_(job.run),
        found_(found),
        tracks_(found.tracks),
        log_(log),
        context_(run_.catalog, &job.executor.progress()),
        gpu_waits_(shard, run_.catalog, found.tracks, waits) {}

  void Read(const Sharding::Unit& ranks) {
    std::deque<LaunchJoiner> joiners;
    using Turn = std::pair<int64_t, size_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    const auto queue = [&](size_t at) {
      if (joiners[at].Next()) turns.emplace(joiners[at].activity().begin_ns, at);
    };
    for (const uint32_t rank : ranks) {
      joiners.emplace_back(run_.ranks[rank], context_,
                           [this, rank](const NcclOperation& own) { log_[rank].Add(own); });
      queue(joiners.size() - 1);
    }
    DeviceSweep sweep(run_, found_.scope, results_.totals.devices);
    while (!turns.empty()) {
      const size_t at = turns.top().second;
      turns.pop();
      Count(ranks[at], joiners[at].activity(), sweep);
      AddToTrack(ranks[at], joiners[at].activity());
      queue(at);
    }
    sweep.Finish();
    gpu_waits_.Finish();
    for (const uint32_t rank : ranks) {
      if (found_.scope.Shows(rank))
        results_.totals.FinishRank(run_, rank, !found_.scope.is_users_part());
    }
  }

  void OnNccl(const NcclMatch& match) {
    if (std::ranges::any_of(match.parts, [&](const NcclPart& part) {
          return found_.scope.Counts(part.rank, part.begin_ns, part.end_ns);
        }))
      results_.nccl.Add(run_, match);
    gpu_waits_.OnNccl(match);
  }

  ShardActivities Finish() {
    results_.losses = context_.losses;
    return std::move(results_);
  }

 private:
  void Count(uint32_t rank, const JoinedActivity& activity, DeviceSweep& sweep) {
    const Scope& scope = found_.scope;
    if (!scope.Counts(rank, activity.begin_ns, activity.end_ns)) return;
    const auto add = [&](const JoinedActivity& counted) {
      results_.totals.Add(run_, rank, counted);
      sweep.Add(rank, counted);
    };
    if (!scope.narrows_time()) return add(activity);
    JoinedActivity part = activity;
    part.duration_ns = scope.PartOf(activity.duration_ns, rank, activity.begin_ns, activity.end_ns);
    part.begin_ns = std::max(part.begin_ns, scope.Counted(rank).From(part.begin_ns)[0].begin_ns);
    part.end_ns = part.begin_ns + scope.Counted(rank).Overlap(activity.begin_ns, activity.end_ns);
    add(part);
  }

  // A framework's other threads last as long as the job, as NCCL's watchdog does. Their time is no
  // work of the rank's unless they run its steps, or give a GPU work or wait for it.
  bool IsOfBackgroundThread(const ProcessInfo& process, const JoinedActivity& activity) const {
    if (process.framework.empty() || activity.acting_thread == process.pid) return false;
    if (!activity.IsCall()) return run_.catalog.text(activity.name) != kTrainingStep;
    const CudaInfo& call = run_.catalog.CudaInfoOf(activity.name);
    return !call.launches_work && !call.blocks;
  }

  void AddToTrack(uint32_t rank, const JoinedActivity& activity) {
    const ActivityKind kind = activity.shape.kind;
    if (activity.IsWork()) return AddWork(rank, activity);
    if (kind == ActivityKind::kRange) {
      found_.ranges[rank].Add({activity.begin_ns, activity.end_ns, activity.name});
    } else if (!activity.IsCall()) {
      return;
    }
    if (IsOfBackgroundThread(run_.ranks[rank].process, activity)) return;
    const uint32_t index = tracks_.OfOsThread(rank, activity.acting_thread);
    Track& track = tracks_[index];
    track.Cover(activity.begin_ns, activity.end_ns);
    if (activity.IsCall() && !track.thread) AddTime(track.busy_ns, activity.duration_ns);
    tracks_.NoteGrowth(index);
    if (activity.IsCall()) gpu_waits_.OnCall(index, activity);
  }

  void AddWork(uint32_t rank, const JoinedActivity& work) {
    const uint32_t index = tracks_.OfStream(rank, work.shape.device, work.shape.stream);
    gpu_waits_.OnWork(index, work);
    Track& track = tracks_[index];
    track.Cover(work.begin_ns, work.end_ns);
    ++track.calls;
    AddTime(track.busy_ns, work.duration_ns);
    const uint32_t name =
        RankTrace::IndexIn(run_.ranks[rank].work_names, NameOfLocation(work, context_));
    found_.by_track[index].work.Add({work.begin_ns, work.end_ns, name});
    if (work.communicates) return;
    int64_t& until_ns = computes_until_ns_.try_emplace(rank, kLongAgoNs).first->second;
    results_.gpu_compute_ns[rank] +=
        found_.scope.Counted(rank).Overlap(std::max(work.begin_ns, until_ns), work.end_ns);
    until_ns = std::max(until_ns, work.end_ns);
  }

  const Run& run_;
  Dependencies& found_;
  Tracks& tracks_;
  NcclLog& log_;
  ReadContext context_;
  GpuWaits gpu_waits_;
  ShardActivities results_;
  std::map<uint32_t, int64_t> computes_until_ns_;  // By rank.
};

}  // namespace

ActivityResults ReadActivities(const Job& job, Dependencies& found, WaitSorter& waits) {
  NcclLog log(job.run.ranks.size(), ScratchList<NcclOperation>(found.store));
  std::vector<std::unique_ptr<ActivityShard>> shards(job.shards());
  job.executor.Begin("reading GPUs and ranges", job.run.ActivityBytes());
  job.ForEachShard([&](uint32_t shard) {
    shards[shard] = std::make_unique<ActivityShard>(job, shard, found, waits, log);
    for (const Sharding::Unit& unit : job.sharding.units[shard]) shards[shard]->Read(unit);
  });
  MatchNccl(
      job, log, [&](uint32_t shard, const NcclMatch& match) { shards[shard]->OnNccl(match); },
      [&] {
        waits.Exchange();
        job.ForEachShard([&](uint32_t shard) { waits.Receive(shard); });
      });

  ShardActivities all;
  job.ReduceShards([&](uint32_t shard) { return std::exchange(shards[shard], nullptr)->Finish(); },
                   [&](ShardActivities own) {
                     all.totals.Merge(own.totals);
                     all.nccl.Merge(own.nccl);
                     all.gpu_compute_ns.merge(own.gpu_compute_ns);
                     all.losses.Merge(own.losses);
                   });
  ActivityResults results{all.totals.Finish(job.run), std::move(all.gpu_compute_ns),
                          std::move(all.losses)};
  results.summary.nccl = all.nccl.Finish();
  return results;
}

}  // namespace libprof
