#include "merge/analyse/findings/thread_tables.h"

#include "merge/analyse/findings/tables.h"
#include "merge/base/numbers.h"

namespace libprof {
namespace {

using ByRank = std::map<uint32_t, int64_t>;

// `factors` brings the samples of each rank's main thread to its exact time.
void TabulateFunctions(const Profile& profile, const Samples& samples,
                       const std::vector<double>& factors, Analysis& analysis) {
  SampleSummary& summary = analysis.samples;
  std::map<std::string_view, ByRank> functions;
  for (const Samples::Entry& entry : samples.entries()) {
    const uint32_t rank = profile.rows()[entry.row].rank;
    if (!analysis.ranks[rank].is_shown) continue;
    summary.count += entry.time.count;
    if (!IsOnCpu(entry.state)) continue;
    const int64_t ns =
        Scaled(entry.time.all_ns, entry.role == ThreadRole::kMain ? factors[rank] : 1);
    if (entry.chain == Samples::kNoChain) {
      AddTime(entry.owner == CodeOwner::kProgram ? summary.unnamed_ns : summary.runtime_ns, ns);
      continue;
    }
    AddTime(summary.named_ns, ns);
    AddTime(functions[samples.chains()[entry.chain].front()][rank], ns);
  }
  std::vector<uint32_t> sampled;
  for (uint32_t rank = 0; rank < analysis.ranks.size(); ++rank) {
    if (analysis.threads.ranks[rank].is_sampled && analysis.ranks[rank].is_shown)
      sampled.push_back(rank);
  }
  for (const auto& [name, by_rank] : functions) {
    SampleSummary::Function& function = summary.functions.emplace_back();
    function.name = name;
    for (const uint32_t rank : sampled) {
      const auto own = by_rank.find(rank);
      const int64_t ns = own != by_rank.end() ? own->second : 0;
      AddTime(function.time_ns, ns);
      function.ranks.Add(ns, rank);
    }
  }
  SortLongestFirst(summary.functions);
}

// They share out their function's time.
void TabulateLines(const Samples& samples, SourceNames& names, SampleSummary& summary) {
  std::map<std::tuple<std::string_view, uint32_t, std::string_view>, SampleSummary::Line> lines;
  std::map<std::string, int64_t> sampled_ns;
  for (const auto& [stack, ns] : samples.by_stack()) {
    for (const Source& frame : ProgramFrames(stack, names, 1)) {
      AddTime(sampled_ns[frame.Function()], ns);
      if (frame.line == 0) continue;
      SampleSummary::Line& line = lines[{frame.file, frame.line, frame.function}];
      if (line.time_ns == 0) line.source = {frame.Function(), frame.file, frame.line};
      AddTime(line.time_ns, ns);
    }
  }
  std::map<std::string_view, double> factors;
  for (const SampleSummary::Function& function : summary.functions)
    factors[function.name] = Ratio(function.time_ns, sampled_ns[function.name]);
  for (auto& [key, line] : lines) {
    line.time_ns = Scaled(line.time_ns, factors[line.source.function]);
    summary.lines.push_back(std::move(line));
  }
  SortLongestFirst(summary.lines);
}

void TabulateFiles(const Profile& profile, const Samples& samples, Analysis& analysis) {
  SampleSummary& summary = analysis.samples;
  std::map<uint32_t, std::pair<ByRank, std::map<std::string_view, int64_t>>> files;
  for (const Samples::Entry& entry : samples.entries()) {
    if (entry.state != ThreadState::kIo || !analysis.ranks[profile.rows()[entry.row].rank].is_shown)
      continue;
    auto& [by_rank, by_function] = files[entry.file];
    AddTime(by_rank[profile.rows()[entry.row].rank], entry.time.all_ns);
    if (entry.chain != Samples::kNoChain)
      AddTime(by_function[samples.chains()[entry.chain].front()], entry.time.all_ns);
  }
  for (const auto& [name, parts] : files) {
    SampleSummary::File& file = summary.files.emplace_back();
    file.name = samples.FileName(name);
    for (const auto& [rank, ns] : parts.first) {
      AddTime(file.time_ns, ns);
      file.ranks.Add(ns, rank);
    }
    const auto most =
        std::ranges::max_element(parts.second, {}, [](const auto& any) { return any.second; });
    if (most != parts.second.end()) file.function = most->first;
  }
  SortLongestFirst(summary.files);
}

void AddState(const Samples::Entry& entry, ThreadStates& states) {
  const int64_t ns = entry.time.all_ns;
  const bool waits_for_workers = entry.state == ThreadState::kBlocked && entry.WaitsForWorkers();
  if (IsOnCpu(entry.state) || waits_for_workers) {
    AddTime(states.running_ns, ns);
  } else if (entry.state == ThreadState::kIo) {
    AddTime(states.io_ns, ns);
  } else {
    AddTime(entry.state == ThreadState::kBlocked ? states.blocked_ns : states.preempted_ns, ns);
  }
  if (entry.state == ThreadState::kGc) AddTime(states.gc_ns, ns);
  if (entry.state == ThreadState::kInKernel) AddTime(states.kernel_ns, ns);
}

// The samples give the shares. The whole is known exactly, where the rank's calls were traced.
// Returns each rank's factor between the two.
std::vector<double> MeasureStates(const Run& run, const Profile& profile, const Samples& samples,
                                  Analysis& analysis) {
  std::vector<RankThreads>& ranks = analysis.threads.ranks;
  std::vector<double> factors(ranks.size(), 1);
  for (const Samples::Entry& entry : samples.entries()) {
    if (entry.role != ThreadRole::kMain) continue;
    std::optional<ThreadStates>& states = ranks[profile.rows()[entry.row].rank].states;
    if (!states) states.emplace();
    AddState(entry, *states);
  }
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    std::optional<ThreadStates>& states = ranks[rank].states;
    const RankAnalysis& own = analysis.ranks[rank];
    // Before format version 4 only CPU time was sampled, and no sample says where it may run.
    if (ranks[rank].cpus.empty() || (states && states->Total() <= 0)) states.reset();
    if (!states || !run.ranks[rank].finished || analysis.efficiency.of_gpus || !own.compute_ns)
      continue;
    // The samples of the part that was dropped are gone, while the total covers that too.
    const int64_t exact_ns =
        analysis.is_kept_part ? own.outside_ns : *own.compute_ns - own.gpu_wait_ns;
    factors[rank] = Ratio(std::max<int64_t>(exact_ns, 0), states->Total());
    for (int64_t* ns : {&states->running_ns, &states->io_ns, &states->blocked_ns,
                        &states->preempted_ns, &states->gc_ns, &states->kernel_ns})
      *ns = Scaled(*ns, factors[rank]);
  }
  return factors;
}

bool LacksRegions(const RankTrace& rank) {
  const auto is_region = [](const auto& total) {
    return total.first.kind == ActivityKind::kParallelRegion;
  };
  if (rank.dropped && std::ranges::any_of(rank.dropped->totals, is_region)) return true;
  return rank.activities.has_openmp && rank.paused_calls != 0 && !rank.process.has_window;
}

// Outside its regions a rank has as many threads as its largest team, and one of them works.
void MeasureOpenMp(const Run& run, Analysis& analysis) {
  ThreadSummary& summary = analysis.threads;
  summary.lacks_regions = std::ranges::any_of(run.ranks, LacksRegions);
  if (summary.regions.empty() || summary.lacks_regions) return;
  double useful_ns = 0;
  double all_ns = 0;
  for (uint32_t index = 0; index < summary.ranks.size(); ++index) {
    RankThreads& rank = summary.ranks[index];
    const RegionTimes& own = rank.own_regions;
    useful_ns += static_cast<double>(rank.other_regions.work_ns);
    all_ns += static_cast<double>(rank.other_regions.thread_ns);
    if (own.threads == 0) continue;
    const RankAnalysis& traced = analysis.ranks[index];
    const int64_t outside_ns = analysis.efficiency.of_gpus
                                   ? traced.traced_ns
                                   : traced.compute_ns.value_or(traced.traced_ns);
    const int64_t mpi_ns = std::min(rank.mpi_in_regions_ns, own.work_ns);
    const int64_t serial_ns = std::max<int64_t>(outside_ns - (own.time_ns - mpi_ns), 0);
    const double threads = own.threads;
    useful_ns += static_cast<double>(own.work_ns - mpi_ns) + static_cast<double>(serial_ns);
    all_ns += threads * (static_cast<double>(own.time_ns) + static_cast<double>(serial_ns)) -
              static_cast<double>(mpi_ns);
    rank.serial_idle_ns = Scaled(serial_ns, 1 - 1 / threads);
    rank.region_idle_ns = std::max<int64_t>(own.time_ns - Scaled(own.work_ns, 1 / threads), 0);
  }
  if (all_ns > 0) summary.efficiency = std::min(useful_ns / all_ns, 1.0);
}

// Regions of one line are one, whatever their addresses.
void NameRegions(SourceNames& names, ThreadSummary& summary) {
  std::map<std::tuple<std::string, uint32_t, std::string>, ThreadSummary::Region> by_line;
  for (const ThreadSummary::Region& region : summary.regions) {
    const Source source = RegionSource(region.stack, names);
    by_line
        .try_emplace(
            {source.line != 0 ? source.file : source.address, source.line, source.function},
            ThreadSummary::Region{{}, region.stack, source})
        .first->second.Add(region);
  }
  summary.regions.clear();
  for (auto& [key, region] : by_line) summary.regions.push_back(std::move(region));
  SortLongestFirst(summary.regions);
}

// Workers idle while their main thread reads or sleeps, and that time is put down to its cause.
void SplitTime(const Run& run, Analysis& analysis) {
  TimeSplit split;
  for (uint32_t index = 0; index < analysis.ranks.size(); ++index) {
    const RankThreads& rank = analysis.threads.ranks[index];
    const RankAnalysis& own = analysis.ranks[index];
    if (!rank.is_sampled || !own.compute_ns || analysis.efficiency.of_gpus ||
        own.gpu_wait_ns != 0 || run.ranks[index].dropped || analysis.is_kept_part || !own.is_shown)
      continue;
    // With no sample outside MPI there is too little time there to matter.
    const int64_t outside_ns = std::min(*own.compute_ns, own.traced_ns);
    const ThreadStates states = rank.states.value_or(ThreadStates{outside_ns});
    const auto part = [&](int64_t ns) { return Scaled(outside_ns, Ratio(ns, states.Total())); };
    const int64_t running_ns = part(states.running_ns);
    const double threads = std::max(rank.own_regions.threads, 1U);
    const int64_t idle_ns =
        std::clamp<int64_t>(rank.serial_idle_ns + rank.region_idle_ns -
                                Scaled(outside_ns - running_ns, 1 - 1 / threads),
                            0, running_ns);
    AddTime(split.compute_ns, running_ns - idle_ns);
    AddTime(split.mpi_ns, own.traced_ns - outside_ns);
    AddTime(split.openmp_idle_ns, idle_ns);
    AddTime(split.io_ns, part(states.io_ns));
    AddTime(split.blocked_ns, part(states.blocked_ns));
    AddTime(split.lost_cpu_ns, part(states.preempted_ns));
  }
  const bool has_states = std::ranges::any_of(
      analysis.threads.ranks, [](const RankThreads& rank) { return rank.states.has_value(); });
  if (has_states && split.Total() > 0) analysis.threads.split = split;
}

}  // namespace

void TabulateThreads(const Run& run, const Profile& profile, const Samples& samples,
                     SourceNames& names, Analysis& analysis) {
  TabulateFunctions(profile, samples, MeasureStates(run, profile, samples, analysis), analysis);
  TabulateLines(samples, names, analysis.samples);
  TabulateFiles(profile, samples, analysis);
  NameRegions(names, analysis.threads);
  MeasureOpenMp(run, analysis);
  SplitTime(run, analysis);
}

}  // namespace libprof
