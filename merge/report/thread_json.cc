#include "merge/report/report_json.h"
#include "merge/report/thread_formatter.h"

namespace libprof {
namespace {

void AddRankThreads(const RankThreads& rank, const std::string& unsampled, Json& entry) {
  Set(entry, "lifetime_s", If(rank.lifetime_ns.has_value(), Seconds(rank.lifetime_ns.value_or(0))),
      "lifetime_unavailable", "its trace does not say when the process began or ended");
  const bool is_known = !rank.cpus.empty();
  Set(entry, "threads", If(is_known && !rank.has_unseen_workers, rank.working_threads),
      "threads_unavailable",
      is_known ? "nearly all its CPU time is in threads that the sampler did not reach"
               : unsampled);
  Set(entry, "cpus", If(is_known, rank.cpus.size()), "threads_unavailable", unsampled);
  Set(entry, "binding", If(is_known, rank.cpus), "threads_unavailable", unsampled);
  const ThreadStates states = rank.states.value_or(ThreadStates());
  Set(entry, "states",
      If(rank.states.has_value(), Json{{"running_s", Seconds(states.running_ns)},
                                       {"io_s", Seconds(states.io_ns)},
                                       {"blocked_s", Seconds(states.blocked_ns)},
                                       {"preempted_s", Seconds(states.preempted_ns)},
                                       {"gc_s", Seconds(states.gc_ns)}}),
      "states_unavailable",
      is_known ? "no sample of its main thread fell outside communication" : unsampled);
}

Json SamplesSection(const Run& run, const SampleSummary& samples, size_t most) {
  const auto function = [&](const SampleSummary::Function& own) {
    return Json{{"name", own.name},
                {"time_s", Seconds(own.time_ns)},
                {"spread", OverRanks(run, own.ranks)}};
  };
  const auto line = [](const SampleSummary::Line& own) {
    Json entry;
    AddSource(own.source, entry);
    entry["time_s"] = Seconds(own.time_ns);
    return entry;
  };
  return {{"count", samples.count},
          {"functions", List(samples.functions, function, most)},
          {"lines", List(samples.lines, line, most)},
          {"runtime_s", Seconds(samples.runtime_ns)},
          {"unnamed_s", Seconds(samples.unnamed_ns)}};
}

Json SplitSection(const TimeSplit& split) {
  return {
      {"compute_s", Seconds(split.compute_ns)},         {"mpi_s", Seconds(split.mpi_ns)},
      {"openmp_idle_s", Seconds(split.openmp_idle_ns)}, {"io_s", Seconds(split.io_ns)},
      {"blocked_s", Seconds(split.blocked_ns)},         {"lost_cpu_s", Seconds(split.lost_cpu_ns)}};
}

Json ParallelRegionEntry(const ThreadSummary::Region& region) {
  Json entry;
  AddSource(region.source, entry);
  entry.update({{"count", region.count},
                {"threads", region.threads},
                {"time_s", Seconds(region.time_ns)},
                {"work_s", Seconds(region.work_ns)},
                {"wait_s", Seconds(region.thread_ns - region.work_ns)}});
  return entry;
}

}  // namespace

void AddThreads(const Run& run, const Analysis& analysis, size_t most, Json& report) {
  const ThreadSummary& threads = analysis.threads;
  const SampleSummary& samples = analysis.samples;
  const std::string unsampled = WhyNoSamples(threads.unsampled);
  for (size_t rank = 0; rank < threads.ranks.size(); ++rank)
    AddRankThreads(threads.ranks[rank], unsampled, report["ranks"][rank]);
  Set(report["efficiency"], "threads", threads.efficiency, "threads_unavailable",
      threads.lacks_regions ? "the trace of OpenMP or of MPI has a gap"
                            : "no OpenMP region was traced");

  const bool is_sampled = std::ranges::any_of(threads.ranks, &RankThreads::is_sampled);
  std::string reason = is_sampled ? "no sample fell between MPI calls" : unsampled;
  const bool is_denied = samples.functions.empty() && !threads.denial.empty();
  Set(report, "samples", If(samples.count != 0 && !is_denied, SamplesSection(run, samples, most)),
      "samples_unavailable", is_denied ? WhyNoStack(threads.denial) : reason);
  if (!is_denied && !threads.denial.empty())
    report["samples"]["unnamed_because"] = WhyNoStack(threads.denial);
  if (samples.count != 0)
    reason = "it is made for ranks whose MPI trace is whole, and that wait for no GPU";
  Set(report, "time_split",
      If(threads.split.has_value(), SplitSection(threads.split.value_or(TimeSplit()))),
      "time_split_unavailable", reason);
  report["parallel_regions"] = List(threads.regions, ParallelRegionEntry, most);
  const auto file = [&](const SampleSummary::File& own) {
    Json entry;
    Set(entry, "file", If(!own.name.empty(), own.name), "file_unavailable",
        "it is formatting or parsing, which does not say for which file");
    Set(entry, "function", If(!own.function.empty(), own.function), "function_unavailable",
        "its samples have no stack");
    entry.update({{"time_s", Seconds(own.time_ns)}, {"spread", OverRanks(run, own.ranks)}});
    return entry;
  };
  Set(report, "files", If(is_sampled, List(samples.files, file, most)), "files_unavailable",
      unsampled);
}

}  // namespace libprof
