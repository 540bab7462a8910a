#include "merge/api/passes.h"

#include "merge/analyse/activities/activity_pass.h"
#include "merge/analyse/activities/uneven_ranges.h"
#include "merge/analyse/calls/call_totals.h"
#include "merge/analyse/findings/efficiency.h"
#include "merge/analyse/findings/findings.h"
#include "merge/analyse/findings/tables.h"
#include "merge/analyse/findings/thread_tables.h"
#include "merge/analyse/gains/predictor.h"
#include "merge/analyse/gains/what_if.h"
#include "merge/analyse/steps/slow_steps.h"
#include "merge/analyse/steps/steps.h"
#include "merge/analyse/threads/thread_pass.h"
#include "merge/analyse/training/phases.h"
#include "merge/analyse/training/uneven_functions.h"
#include "merge/analyse/waits/critical_path.h"
#include "merge/analyse/waits/mpi_waits.h"
#include "merge/analyse/waits/replay.h"
#include "merge/analyse/waits/sleeping_polls.h"
#include "merge/api/scoping.h"

namespace libprof {
namespace {

constexpr std::string_view kMatching = "matching";

// Its reducers hold some kilobytes for each rank, which are free again for the replay.
std::pair<SiteTotals, Losses> MatchAll(const Job& job, Dependencies& found, Reducer* also,
                                       Summary& summary) {
  WaitSorter waits(job, found);
  CallTotals calls(job, found.scope, found.tracks);
  MpiWaits mpi_waits(job, waits);
  std::vector<Reducer*> reducers{&calls, &mpi_waits};
  if (also != nullptr) reducers.push_back(also);
  Losses losses = Sweep(job, kMatching, reducers, summary.sleeping_polls);
  SiteTotals totals = calls.Finish(summary);
  found.ShareTracks(job);
  AddFinalizeWaits(job, found.tracks, waits);
  ActivityResults activities = ReadActivities(job, found, waits);
  losses.Merge(activities.losses);
  summary.activities = std::move(activities.summary);
  summary.analysis.gpu_compute_ns = std::move(activities.gpu_compute_ns);
  waits.Finish();
  return {std::move(totals), std::move(losses)};
}

// To a training job, its set-up is what MPI's start is to others.
void StartAfterSetUp(Dependencies& found) {
  for (uint32_t at = 0; found.scope.has_set_up() && at < found.tracks.size(); ++at) {
    Track& track = found.tracks[at];
    if (track.IsEmpty() || (!track.started_ns && found.tracks.Main(track.rank) != at)) continue;
    track.started_ns = std::clamp(found.scope.set_up_end_ns(),
                                  track.started_ns.value_or(track.begin_ns), track.end_ns);
  }
}

void MarkHelpers(const Run& run, Tracks& tracks) {
  for (uint32_t at = 0; at < tracks.size(); ++at) {
    Track& track = tracks[at];
    const RankTrace& rank = run.ranks[track.rank];
    track.is_helper = rank.IsHelper() || (!rank.process.framework.empty() && !track.is_stream &&
                                          tracks.Main(track.rank) != at);
  }
}

int64_t EndOfWarmUp(const Sequences& sequences, const Steps& steps) {
  uint64_t number = 0;
  for (const StepSpan& step : sequences.steps.Forwards()) {
    if (++number > steps.warm_up) return step.begin_ns;
  }
  return kLongAgoNs;
}

// It leaves out MPI's start and end, which can dwarf a short run. One that nobody has asked for is
// made too, for a later command, if it is small beside the traces.
std::optional<ChartBuilder> StartChart(const Run& run, const Dependencies& found, bool is_needed) {
  const Tracks& tracks = found.tracks;
  constexpr uint64_t kTraceBytesPerCell = 16;
  Track all;
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    const std::optional<uint32_t> main = tracks.Main(rank);
    if (!main) continue;
    Track own;
    for (const uint32_t track : tracks.OfRank(rank))
      own.Cover(tracks[track].begin_ns, tracks[track].end_ns);
    all.Cover(tracks[*main].started_ns.value_or(own.begin_ns),
              tracks[*main].finalizes_ns.value_or(own.end_ns));
  }
  if (all.IsEmpty()) return std::nullopt;
  if (found.scope.narrows_time()) {
    const Intervals shown = found.scope.common().Within(Intervals({all.begin_ns, all.end_ns}));
    if (shown.all().empty()) return std::nullopt;
    all = {.begin_ns = shown.all().front().begin_ns, .end_ns = shown.all().back().end_ns};
  }
  const TimeChart chart = TimeChart::Over(run.ranks.size(), all.begin_ns, all.end_ns);
  if (!is_needed &&
      chart.Cells(run.ranks.size()) * kTraceBytesPerCell > run.ChunkBytes() + run.ActivityBytes())
    return std::nullopt;
  return ChartBuilder(run.ranks.size(), chart);
}

// Returns the time at each of the Catalog's sites.
std::vector<int64_t> AddCalls(const Run& run, const Scope& scope, const SiteTotals& totals,
                              Profile& profile) {
  std::vector<int64_t> site_ns(run.catalog.sites().size());
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    for (size_t at = 0; at < totals[rank].size(); ++at) {
      const SiteTotal& total = totals[rank][at];
      if (scope.Shows(rank)) AddTime(site_ns[run.ranks[rank].sites[at]], total.time_ns);
      Profile::Row& row = profile[profile.index().ranks[rank].of_sites[at]];
      row.count += total.count;
      row.bytes += total.bytes;
      AddTime(row.time_ns, total.time_ns);
      row.shortest_ns = std::min(row.shortest_ns, total.shortest_ns);
      row.longest_ns = std::max(row.longest_ns, total.longest_ns);
    }
  }
  return site_ns;
}

std::vector<std::optional<WorkingTime>> WorkingTimes(const Run& run, const Scope& scope,
                                                     const Summary& summary) {
  std::vector<std::optional<WorkingTime>> working(summary.ranks.size());
  const Tracks& tracks = summary.analysis.tracks;
  for (uint32_t at = 0; at < working.size(); ++at) {
    const Summary::Rank& rank = summary.ranks[at];
    // A framework may make no call, and its script's thread still shows how long it worked.
    if (const auto main = tracks.Main(at);
        main && tracks[*main].runs_script && run.ranks[at].threads.empty()) {
      const Track& track = tracks[*main];
      working[at] = {
          scope.Counted(at).Overlap(track.started_ns.value_or(track.begin_ns), track.end_ns), 0};
    }
    if (rank.wall_ns) working[at] = {rank.WorkingNs(), rank.WorkingMpiNs()};
  }
  return working;
}

// All but the findings, which need the steps. Returns the rows' new numbers.
std::vector<uint32_t> Tabulate(const Run& run, const Scope& scope, const SiteTotals& totals,
                               Replayed replayed, SourceNames& names, Profile& profile,
                               Samples& samples, Summary& summary) {
  Analysis& analysis = summary.analysis;
  const std::vector<int64_t> site_ns = AddCalls(run, scope, totals, profile);
  std::vector<uint32_t> rows = profile.Prune(analysis.tracks);
  samples.Take(std::move(replayed.samples), rows);
  analysis.locations = profile.locations();
  analysis.waits = std::move(replayed.waits);
  TabulateCalls(profile, analysis);
  TabulateCauses(profile, analysis);
  TabulatePaths(site_ns, samples, run.catalog, names, analysis);
  MeasureEfficiency(run, scope, WorkingTimes(run, scope, summary), replayed.tracks, analysis);
  TabulateCriticalPath(profile, analysis);
  TabulateThreads(run, profile, samples, names, analysis);
  return rows;
}

// Says how much of the run the summary covers.
void Qualify(const Run& run, const Losses& losses, Summary& summary) {
  for (const std::string& warning : losses.warnings)
    summary.diagnostics.push_back(Diagnostic::Quoted(warning));
  const auto is_in_call = [](const RankTrace& rank) {
    return std::ranges::any_of(
        rank.threads, [](const ThreadTrace& thread) { return thread.open_call.has_value(); });
  };
  // A job may use MPI only to start, and NCCL for all else.
  if (!summary.analysis.is_narrowed && !run.IsOfFramework() && !summary.calls.empty() &&
      !summary.activities.HasAny() && std::ranges::none_of(run.ranks, is_in_call) &&
      std::ranges::none_of(run.ranks, &RankTrace::paused_calls) &&
      std::ranges::all_of(summary.ranks, [](const Summary::Rank& rank) {
        return rank.mpi_ns == rank.startup_ns;
      })) {
    summary.diagnostics.push_back({Diagnostic::Code::kNoCallsSeen});
  }
  if (summary.activities.gpu && summary.activities.gpu->kernels_only)
    summary.diagnostics.push_back({Diagnostic::Code::kOnlyKernels});
  uint64_t lost = losses.events;
  bool countable = true;
  for (size_t at = 0; at < run.ranks.size(); ++at) {
    const RankTrace& rank = run.ranks[at];
    if (!rank.process.UsesMpi() && rank.threads.empty())
      summary.ranks[at].wall_ns = summary.activities.spans_ns[at];
    lost += rank.lost_calls + rank.activities.lost;
    countable = countable && !rank.tail_unknown;
    if (const std::optional<GpuStatus>& gpu = rank.activities.gpu) {
      lost += gpu->dropped + gpu->untimed + gpu->unfinished_count;
      countable = countable && gpu->ended && !gpu->IsFlawed();
    }
  }
  if (countable) summary.lost_events = lost;
  summary.complete = run.missing_ranks.empty() && lost == 0 && countable &&
                     std::ranges::all_of(run.ranks, [](const RankTrace& rank) {
                       return rank.finished && rank.failure_status == 0;
                     });
}

}  // namespace

Results RunAllPasses(const Job& job, const AnalysisOptions& options, SourceNames& names,
                     Dependencies& found, Reducer* also) {
  const Run& run = job.run;
  Executor& executor = job.executor;
  const std::optional<uint32_t> step_range = RequireRange(
      job, options.step_range, "--steps", "Leave --steps out, and steps are found from the calls.");
  const std::vector<std::string> queried = options.scenario.value_or(Scenario()).Names();
  const NamedRanges ranges = RangesOf(job, queried);
  found.scope = ScopeOf(job, options);
  found.schedule = Schedule::Plan(run, found.scope);
  Results results;
  Summary& summary = results.summary;
  Analysis& analysis = summary.analysis;

  summary.sleeping_polls = found.sleeping_polls = FindSleepingPolls(job, names);
  auto [totals, losses] = MatchAll(job, found, also, summary);
  NoteScope(run, found.scope, summary);
  StartAfterSetUp(found);
  analysis.threads = ReadThreads(job, found, losses);
  found.ShareTracks(job);
  MarkHelpers(run, found.tracks);
  analysis.tracks = found.tracks;
  if (executor.OnLeader([&] { return !analysis.waits_unavailable.empty(); })) {
    analysis.uneven_ranges = FindUnevenRanges(job, found);
    std::ranges::move(FindUnevenFunctions(job, found), std::back_inserter(analysis.uneven_ranges));
  } else {
    analysis.critical_path.regions = FindCriticalPath(job, found, results.sequences);
  }

  StepFinder steps(job, found, step_range);
  std::optional<ChartBuilder> chart = StartChart(run, found, options.needs_chart);
  std::optional<Profile> profile;
  if (executor.leads()) profile.emplace(run, totals, analysis.masters, names);
  Samples samples(names, queried);
  const std::vector<uint32_t> stack_kinds =
      executor.OnLeader([&] { return samples.KindsOfStacks(); });
  Replayed replayed =
      Replay(job, found, profile ? &*profile : nullptr, stack_kinds,
             std::bind_front(&StepFinder::CutterOf, &steps), chart ? &*chart : nullptr);
  if (chart) analysis.chart = chart->Finish(executor);
  found.schedule.track_windows = std::move(replayed.track_windows);

  std::vector<uint32_t> rows;
  if (profile)
    rows =
        Tabulate(run, found.scope, totals, std::move(replayed), names, *profile, samples, summary);
  analysis.steps = steps.Finish(analysis.ranks[steps.rank()].traced_ns, results.sequences);
  ExplainSlowSteps(job, found, samples, results.sequences, analysis.steps);
  PhaseResults phases = MeasurePhases(job, found, executor.OnLeader([&] {
    return EndOfWarmUp(results.sequences, analysis.steps);
  }));
  analysis.training.ranks = std::move(phases.ranks);
  if (!profile) return results;

  analysis.caveats = CaveatsAbout(run, found.schedule, analysis);
  const Predictor predictor(std::exchange(found.schedule, {}), rows, found.scope, *profile,
                            analysis);
  const Predict predict = std::cref(predictor);
  MeasureIdealNetwork(*profile, predict, analysis);
  MakeFindings(*profile, samples, predict, phases.loading, analysis);
  if (options.scenario)
    analysis.prediction =
        WhatIf(*options.scenario, ranges, run, *profile, samples, predict, analysis);
  Qualify(run, losses, summary);
  return results;
}

void FindWaits(const Job& job, const Summary& summary, Dependencies& found,
               const std::vector<Reducer*>& also, const std::optional<Interval>& part) {
  WaitSorter waits(job, found);
  MpiWaits mpi_waits(job, waits);
  std::vector<Reducer*> reducers = also;
  reducers.push_back(&mpi_waits);
  Sweep(job, kMatching, reducers, summary.sleeping_polls, part);
  AddFinalizeWaits(job, summary.analysis.tracks, waits);
  ReadActivities(job, found, waits);
  waits.Finish();
}

}  // namespace libprof
