#include "merge/report/report_text.h"
#include "merge/report/thread_formatter.h"

namespace libprof {
namespace {

constexpr size_t kMaxThreadRows = 5;

std::string ThreadsLine(const ThreadSummary& threads) {
  std::set<uint32_t> working;
  std::set<size_t> cpus;
  bool has_unseen = false;
  for (const RankThreads& rank : threads.ranks) {
    if (rank.cpus.empty()) continue;
    working.insert(rank.working_threads);
    cpus.insert(rank.cpus.size());
    has_unseen = has_unseen || rank.has_unseen_workers;
  }
  const auto span = [](const auto& counts, std::string_view noun) {
    return (counts.size() > 1 ? Count(*counts.begin()) + " to " : "") +
           Count(*counts.rbegin(), noun);
  };
  if (cpus.empty()) return "";
  return fmt::format("\nThreads\n  a rank has {} on {}{}\n", span(working, "working thread"),
                     span(cpus, "CPU"),
                     has_unseen ? ", and more that the sampler did not reach" : "");
}

std::string SampleSections(const Run& run, const SampleSummary& samples) {
  int64_t all_ns = samples.named_ns;
  AddTime(all_ns, samples.unnamed_ns);
  const auto extreme = [&](int64_t ns, uint64_t rank) {
    return fmt::format("{} ({})", Duration(ns), run.ranks[rank].process.rank);
  };
  std::string text = Section(
      fmt::format("Functions between {}calls, from {}", run.IsOfFramework() ? "" : "MPI ",
                  Count(samples.count, "sample")),
      {">>>><", {"CPU time", "share", "least (rank)", "most (rank)", "function"}},
      samples.functions, [&](const SampleSummary::Function& function) {
        return Row{Duration(function.time_ns), Percent(function.time_ns, all_ns),
                   extreme(function.ranks.min_ns, function.ranks.min_of),
                   extreme(function.ranks.max_ns, function.ranks.max_of), Shortened(function.name)};
      });
  if (!text.empty() && samples.unnamed_ns > all_ns / 50) {
    text += fmt::format("  {} has no stack: it is in the kernel, or in threads that ended unseen\n",
                        Percent(samples.unnamed_ns, all_ns));
  }
  return text +
         Section(
             "Lines", {">><", {"CPU time", "share", "line"}}, samples.lines,
             [&](const SampleSummary::Line& line) {
               return Row{Duration(line.time_ns), Percent(line.time_ns, all_ns),
                          line.source.Text()};
             },
             kMaxThreadRows) +
         Section(
             run.IsOfFramework() ? "Files, sampled" : "Files outside MPI, sampled",
             {">><<", {"time", "most (rank)", "mostly in", "file"}}, samples.files,
             [&](const SampleSummary::File& file) {
               return Row{Duration(file.time_ns), extreme(file.ranks.max_ns, file.ranks.max_of),
                          Shortened(file.function),
                          file.name.empty() ? "(formatting or parsing)" : file.name};
             },
             kMaxThreadRows);
}

}  // namespace

std::string ThreadSections(const Run& run, const Analysis& analysis) {
  return ThreadsLine(analysis.threads) + SampleSections(run, analysis.samples) +
         Section(
             "OpenMP regions, all ranks",
             {">>>><", {"count", "time", "threads", "waiting", "region"}}, analysis.threads.regions,
             [](const ThreadSummary::Region& region) {
               return Row{Count(region.count), Duration(region.time_ns), Count(region.threads),
                          Percent(region.thread_ns - region.work_ns, region.thread_ns),
                          region.source.Text()};
             },
             kMaxThreadRows);
}

}  // namespace libprof
