#include "merge/analyse/threads/thread_pass.h"

#include <charconv>

#include "merge/analyse/mpi_time.h"
#include "merge/analyse/samples.h"
#include "merge/read/activity_reader.h"
#include "merge/read/usage_file.h"
#include "proto/training.h"

namespace libprof {
namespace {

struct ShardThreads {
  std::map<uint32_t, RankThreads> ranks;
  std::map<uint32_t, RegionTimes> regions;  // By stack.
  std::string unsampled;
  std::string denial;
  Losses losses;
};
LIBPROF_PACK(ShardThreads, ranks, regions, unsampled, denial, losses)

// From a list such as "0-3,8".
void AddCpus(std::string_view list, std::set<uint32_t>& cpus) {
  constexpr uint32_t kMaxCpus = 8192;
  for (const char* at = list.begin(); at < list.end(); ++at) {
    uint32_t first = kMaxCpus;
    at = std::from_chars(at, list.end(), first).ptr;
    uint32_t last = first;
    if (at != list.end() && *at == '-') at = std::from_chars(at + 1, list.end(), last).ptr;
    for (uint32_t cpu = first; cpu <= last && cpu < kMaxCpus; ++cpu) cpus.insert(cpu);
    if (at == list.end()) break;
  }
}

class RankThreadReader {
 public:
  RankThreadReader(const Run& run, uint32_t rank, Dependencies& found, ReadContext& context,
                   ShardThreads& results)
      : trace_(run.ranks[rank]),
        rank_(rank),
        found_(found),
        tracks_(found.tracks),
        context_(context),
        results_(results),
        own_(results.ranks[rank]),
        has_steps_(run.FindRange(trace_, kTrainingStep).has_value()) {}

  void Read() {
    if (!trace_.IsHelper()) ReadSamples();
    if (!trace_.IsHelper() && trace_.activities.has_openmp) ReadRegions();
    ReadLifetime();
  }

 private:
  struct Worker {
    bool is_main = false;
    int64_t busy_ns = 0;
    std::set<uint32_t> cpu_lists;  // The Catalog's texts.
  };

  void ReadSamples() {
    const std::optional<uint32_t> main = tracks_.Main(rank_);
    std::map<uint32_t, Worker> workers;
    Worker unreached;
    int64_t span_ns = 0;
    ActivityReader reader(trace_, context_, ActivityReader::Part::kSamples);
    for (RunActivity sample; reader.Next(sample);) {
      const ThreadState state = sample.State();
      if (state == ThreadState::kUnknown) results_.unsampled = context_.catalog.text(sample.name);
      if (state == ThreadState::kUnknown || state == ThreadState::kEnded) continue;
      own_.is_sampled = true;
      if (state != ThreadState::kIo && sample.name != 0)
        results_.denial = context_.catalog.text(sample.name);
      const ThreadRole role = AddToTrack(sample, main);
      if (role == ThreadRole::kMain && IsOnCpu(state)) AddTime(own_.on_cpu_ns, sample.WeightNs());
      if (role == ThreadRole::kMain && state == ThreadState::kPreempted)
        AddTime(own_.queued_ns, sample.WeightNs());
      if (role == ThreadRole::kMain) AddTime(span_ns, sample.WeightNs());
      if (state == ThreadState::kBlocked && role != ThreadRole::kMain) continue;
      Worker& worker = sample.IsOfUnreachedThreads() ? unreached : workers[sample.shape.thread];
      worker.is_main = role == ThreadRole::kMain;
      if (IsOnCpu(state) || state == ThreadState::kIo) AddTime(worker.busy_ns, sample.WeightNs());
      worker.cpu_lists.insert(sample.detail);
    }
    CountWorkers(workers, span_ns, unreached.busy_ns);
  }

  // The main thread counts even if it only sleeps, and a runtime's helpers do not.
  void CountWorkers(const std::map<uint32_t, Worker>& workers, int64_t span_ns, int64_t unseen_ns) {
    int64_t least_ns = span_ns / 200;
    int64_t seen_ns = 0;
    for (const auto& [id, worker] : workers) {
      least_ns = std::max(least_ns, worker.busy_ns / 10);
      AddTime(seen_ns, worker.busy_ns);
    }
    own_.has_unseen_workers = unseen_ns / 9 > seen_ns && unseen_ns > span_ns / 10;
    for (const auto& [id, worker] : workers) {
      if (!worker.is_main && worker.busy_ns < least_ns) continue;
      ++own_.working_threads;
      for (const uint32_t list : worker.cpu_lists) AddCpus(context_.catalog.text(list), own_.cpus);
    }
  }

  // A rank with no call and no range has only its samples to give it a track.
  ThreadRole AddToTrack(const RunActivity& sample, std::optional<uint32_t> main) {
    if (!main) {
      main = tracks_.Find(rank_, {.id = trace_.process.pid});
      if (!main || tracks_[*main].thread) return ThreadRole::kWorker;
      tracks_[*main].Cover(sample.begin_ns - 1, sample.begin_ns);
      tracks_.NoteGrowth(*main);
    }
    // Without steps, a framework's few ranges do not show how long it worked.
    Track& script = tracks_[*main];
    if (script.runs_script && !script.thread && !has_steps_)
      script.end_ns = std::max(script.end_ns, sample.begin_ns);
    const std::optional<uint32_t> own = tracks_.Find(rank_, {.id = sample.shape.thread});
    const bool is_caller = own && tracks_[*own].thread &&
                           sample.begin_ns >= tracks_[*own].begin_ns &&
                           sample.begin_ns <= tracks_[*own].end_ns;
    const ThreadRole other = is_caller ? ThreadRole::kCaller : ThreadRole::kWorker;
    const ThreadRole role = own == main ? ThreadRole::kMain : other;
    // A framework's import and its unloading are none of the script's work.
    if (script.runs_script && (sample.begin_ns < script.started_ns.value_or(script.begin_ns) ||
                               (trace_.exited && sample.begin_ns > script.end_ns)))
      return role;
    // Most processes have some threads that only ever sleep.
    if (role == ThreadRole::kWorker && sample.State() == ThreadState::kBlocked) return role;
    found_.by_track[role == ThreadRole::kCaller ? *own : *main].samples.Add(
        {sample.begin_ns, sample.WeightNs(), sample.stack,
         sample.State() == ThreadState::kIo ? sample.name : 0, sample.State(), role});
    return role;
  }

  // Those between MPI's start and its end.
  void ReadRegions() {
    const std::optional<uint32_t> main = tracks_.Main(rank_);
    static constexpr Track kNoTrack;
    const Track& track = main ? tracks_[*main] : kNoTrack;
    ReadContext quiet(context_.catalog);
    std::optional<MpiTime> mpi;
    if (track.thread) mpi.emplace(trace_, trace_.threads[*track.thread].os_thread_id, quiet);
    ActivityReader reader(trace_, quiet);
    for (RunActivity region; reader.Next(region);) {
      if (region.shape.kind != ActivityKind::kParallelRegion ||
          !found_.scope.Counts(rank_, region.begin_ns, region.begin_ns) ||
          region.begin_ns < track.started_ns.value_or(kLongAgoNs) ||
          region.begin_ns > track.finalizes_ns.value_or(kNeverNs))
        continue;
      const int64_t thread_ns =
          TickScale::Clamp(static_cast<double>(region.duration_ns) * region.shape.members);
      const RegionTimes times{std::max<uint64_t>(region.value, 1), region.shape.members,
                              region.duration_ns, thread_ns,
                              std::min(trace_.scale.Length(region.id), thread_ns)};
      results_.regions[region.stack].Add(times);
      const bool is_mains = main && tracks_.Find(rank_, {.id = region.shape.thread}) == main;
      (is_mains ? own_.own_regions : own_.other_regions).Add(times);
      // Where those that were folded lay is not known.
      if (is_mains && mpi && region.value == 0)
        AddTime(own_.mpi_in_regions_ns, mpi->Between(region.begin_ns, region.end_ns));
    }
  }

  void ReadLifetime() {
    const ProcessInfo& process = trace_.process;
    const Usage latest = LoadUsage(trace_, kLatestReadings);
    const int64_t start_ns = trace_.scale.Time(process.start.ticks);
    int64_t end_ns = trace_.scale.Time(trace_.end_ticks);
    if (trace_.heartbeat) end_ns = std::max(end_ns, trace_.scale.Time(trace_.heartbeat->ticks));
    if (!latest.readings.empty()) end_ns = std::max(end_ns, latest.readings.back().at_ns);
    if (process.age_ns != 0 && (trace_.exited || trace_.heartbeat || !latest.readings.empty())) {
      const int64_t born_ns = start_ns - TickScale::Clamp(static_cast<double>(process.age_ns));
      own_.lifetime_ns = end_ns - born_ns;
      Track calls;
      for (const uint32_t track : tracks_.OfRank(rank_)) {
        if (tracks_[track].thread && !tracks_[track].IsEmpty())
          calls.Cover(tracks_[track].begin_ns, tracks_[track].end_ns);
      }
      // Otherwise its first and last calls are not those that start and end MPI.
      if (!calls.IsEmpty() && !trace_.dropped && trace_.paused_calls == 0) {
        own_.before_mpi_ns = std::max<int64_t>(calls.begin_ns - born_ns, 0);
        own_.after_mpi_ns = trace_.finished ? std::max<int64_t>(end_ns - calls.end_ns, 0) : 0;
      }
    }
    if (latest.readings.empty()) return;
    // Few ranks have so many since their start that the first reading is needed.
    const Usage::Reading& last = latest.readings.back();
    if (!IsChurning(last.minor_faults, last.at_ns - start_ns, last.peak_resident)) return;
    const Usage all = LoadUsage(trace_);
    if (all.readings.empty()) return;
    const uint64_t faults =
        last.minor_faults - std::min(all.readings.front().minor_faults, last.minor_faults);
    own_.faults_span_ns = last.at_ns - all.readings.front().at_ns;
    if (IsChurning(faults, own_.faults_span_ns, last.peak_resident)) own_.churned_faults = faults;
  }

  const RankTrace& trace_;
  const uint32_t rank_;
  Dependencies& found_;
  Tracks& tracks_;
  ReadContext& context_;
  ShardThreads& results_;
  RankThreads& own_;
  const bool has_steps_;
};

}  // namespace

ThreadSummary ReadThreads(const Job& job, Dependencies& found, Losses& losses) {
  ThreadSummary summary{std::vector<RankThreads>(job.run.ranks.size())};
  std::map<uint32_t, RegionTimes> regions;
  job.executor.Begin("reading samples", job.run.SampleBytes());
  job.ReduceShards(
      [&](uint32_t shard) {
        ShardThreads own;
        ReadContext context(job.run.catalog, &job.executor.progress());
        for (const uint32_t rank : job.sharding.ranks[shard])
          RankThreadReader(job.run, rank, found, context, own).Read();
        own.losses = std::move(context.losses);
        return own;
      },
      [&](ShardThreads own) {
        for (auto& [rank, threads] : own.ranks) summary.ranks[rank] = std::move(threads);
        for (const auto& [stack, times] : own.regions) regions[stack].Add(times);
        if (summary.unsampled.empty()) summary.unsampled = std::move(own.unsampled);
        if (summary.denial.empty()) summary.denial = std::move(own.denial);
        losses.Merge(own.losses);
      });
  for (const auto& [stack, times] : regions) summary.regions.push_back({times, stack});
  return summary;
}

}  // namespace libprof
