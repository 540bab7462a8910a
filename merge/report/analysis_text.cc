#include "merge/report/advice.h"
#include "merge/report/diagnostics.h"
#include "merge/report/finding_formatter.h"
#include "merge/report/report_text.h"
#include "merge/report/training.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr size_t kMaxCauses = 5;

std::string RankAt(const Run& run, uint64_t index) {
  return std::to_string(run.ranks[index].process.rank);
}

std::string WaitsSections(const Run& run, const Analysis& analysis) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"a late sender", "a late receiver", "a collective",
                                       "the last rank to finish", "NCCL", "its GPU"});
  if (!analysis.waits_unavailable.empty() && analysis.waits.empty())
    return "\nWaiting\n  not known: " + Explain(analysis.waits_unavailable) + "\n";
  std::map<WaitKind, std::pair<int64_t, const WaitTotal*>> kinds;  // With the longest pair.
  int64_t all_ns = 0;
  for (const WaitTotal& wait : analysis.waits) {
    AddTime(kinds.try_emplace(wait.kind, 0, &wait).first->second.first, wait.time_ns);
    AddTime(all_ns, wait.time_ns);
  }
  std::vector<std::pair<int64_t, const WaitTotal*>> totals;
  totals.reserve(kinds.size());
  for (const auto& [kind, total] : kinds) totals.push_back(total);
  std::ranges::sort(totals, std::greater());
  return Section("Waiting, all ranks",
                 {"<>><",
                  {"for", "time",
                   analysis.is_kept_part || analysis.is_narrowed ? "of this part" : "of the run",
                   "longest"}},
                 totals,
                 [&](const auto& total) {
                   const WaitTotal& most = *total.second;
                   return Row{std::string(kKinds.at(static_cast<size_t>(most.kind))),
                              Duration(total.first), Percent(total.first, analysis.traced_ns),
                              fmt::format("rank {}{}: {}", RankAt(run, most.rank),
                                          most.rank != most.caused_by
                                              ? " for rank " + RankAt(run, most.caused_by)
                                              : "",
                                          Duration(most.time_ns))};
                 }) +
         Section(
             "Where the waiting began", {">>><", {"time", "share", "most on rank", "in"}},
             analysis.causes,
             [&](const CauseTotal& cause) {
               return Row{Duration(cause.time_ns), Percent(cause.time_ns, all_ns),
                          fmt::format("{} ({})", RankAt(run, cause.rank),
                                      Percent(cause.rank_ns, cause.time_ns)),
                          Describe(analysis.locations[cause.location])};
             },
             kMaxCauses);
}

std::string CriticalPathSections(const Analysis& analysis) {
  const CriticalPath& path = analysis.critical_path;
  return Section(
             "Critical path: " + Duration(path.time_ns),
             {">>><", {"time", "share", "above the mean", "in"}}, path.parts,
             [&](const CriticalPath::Part& part) {
               return Row{Duration(part.time_ns), Percent(part.time_ns, path.time_ns),
                          Duration(part.imbalance_ns), Describe(analysis.locations[part.location])};
             },
             kMaxCauses) +
         Section(
             analysis.has_framework ? "Critical path, by range" : "Critical path, by NVTX range",
             {">><", {"time", "share", "range"}}, path.regions,
             [&](const CriticalPath::Region& region) {
               return Row{Duration(region.time_ns), Percent(region.time_ns, path.time_ns),
                          Shortened(region.name)};
             },
             kMaxCauses);
}

std::string EfficiencySection(const Run& run, const Analysis& analysis) {
  const Efficiency& own = analysis.efficiency;
  if (!own.unavailable.empty())
    return "\nEfficiency\n  not known: " + Explain(own.unavailable) + "\n";
  const Spread& compute = own.compute;
  std::string text = fmt::format(
      "\nEfficiency\n  parallel {:.2f} = load balance {:.2f} x communication {:.2f}\n"
      "  {} {} +- {} a rank, from {} on rank {} to {} on rank {}\n",
      own.LoadBalance() * own.Communication(), own.LoadBalance(), own.Communication(),
      own.of_gpus ? "GPU compute" : "compute", Duration(compute.Mean()),
      Duration(compute.Deviation()), Duration(compute.min_ns), RankAt(run, compute.min_of),
      Duration(compute.max_ns), RankAt(run, compute.max_of));
  if (own.ideal_ns) {
    text += fmt::format("  communication = serialisation {:.2f} x transfer {:.2f}\n",
                        own.Serialisation(), own.Transfer());
  }
  if (!analysis.waits_unavailable.empty())
    text += "  these count communication that was not traced as compute\n";
  if (const std::optional<double> threads = analysis.threads.efficiency)
    text += fmt::format("  threads {:.2f}: the useful share of OpenMP's threads outside MPI\n",
                        *threads);
  std::vector<uint32_t> slow;
  slow.reserve(own.slow_ranks.size());
  for (const Efficiency::SlowRank& rank : own.slow_ranks) slow.push_back(rank.rank);
  std::ranges::sort(slow);
  if (!slow.empty()) text += fmt::format("  slow: {}\n", Ranks(RanksAt(run, slow)));
  for (size_t at = 0; at < std::min(own.slow_hosts.size(), kMaxCauses); ++at) {
    text += fmt::format("  slow host: {}, by {} a rank\n", Printable(own.slow_hosts[at].host),
                        Duration(own.slow_hosts[at].extra_ns));
  }
  return text;
}

std::string StepsSection(const Run& run, const Steps& steps) {
  if (!steps.unavailable.empty())
    return "\nSteps\n" + Wrapped("  ", "none: " + Explain(steps.unavailable));
  std::string text = fmt::format(
      "\nSteps\n  {}, from {} on rank {}\n  first {}; median {}, mean {} +- {}, from {} to {}\n",
      Count(steps.times.count, "step"),
      steps.range.empty() ? "what repeats" : "the range " + ShellWord(steps.range),
      RankAt(run, steps.rank), Duration(steps.first_ns), Duration(steps.median_ns),
      Duration(steps.times.Mean()), Duration(steps.times.Deviation()), Duration(steps.times.min_ns),
      Duration(steps.times.max_ns));
  if (steps.warm_up != 0) {
    text += fmt::format("  warm-up: {}, {} longer than usual\n", Count(steps.warm_up, "step"),
                        Duration(steps.warm_up_extra_ns));
  }
  if (steps.outliers.empty()) return text;
  text += fmt::format("  {}{}; the slowest:\n", Count(steps.outlier_count, "outlier"),
                      steps.period != 0 ? ", one in every " + Count(steps.period, "step") : "");
  for (const Steps::Outlier& outlier :
       std::span(steps.outliers).first(std::min<size_t>(steps.outliers.size(), 3))) {
    const std::string extra = outlier.extra ? StepExtraText(run, *outlier.extra) : "";
    text += fmt::format("    step {} ({}){}\n", outlier.step, Duration(outlier.time_ns),
                        extra.empty() ? "" : ": of its extra time, " + Printable(extra));
  }
  return text;
}

Row AccessRow(const DataMoved::Access& access) {
  return {access.name, Count(access.count), Size(access.bytes), Duration(access.time_ns),
          Shortened(access.file)};
}

}  // namespace

std::string FindingsSection(const Run& run, const Summary& summary, size_t most_lines) {
  const Analysis& analysis = summary.analysis;
  const std::vector<std::string> findings = FindingTexts(run, analysis);
  std::string notes = findings.empty() ? Wrapped("  ", NoFindingText(analysis)) : "";
  for (const std::string& note : FindingNotes(run, analysis)) notes += Wrapped("  ", note);
  std::string text = "\nFindings\n";
  for (size_t at = 0; at < findings.size(); ++at) {
    const std::string advice = AdviceText(analysis, analysis.findings[at]);
    const std::string own = Wrapped(fmt::format("  {}. ", at + 1), findings[at]) +
                            (advice.empty() ? "" : Wrapped("     Try: ", advice));
    if (at != 0 && LinesIn(text) + LinesIn(own) + LinesIn(notes) >= most_lines)
      return fmt::format("{}  and {} more (--all has them)\n{}", text, findings.size() - at, notes);
    text += own;
  }
  return text + notes;
}

std::string AnalysisSections(const Run& run, const Summary& summary) {
  const Analysis& analysis = summary.analysis;
  return EfficiencySection(run, analysis) + ThreadSections(run, analysis) +
         StepsSection(run, analysis.steps) + PhasesSection(run, analysis) +
         WaitsSections(run, analysis) + CriticalPathSections(analysis);
}

std::string TableSections(const Run& run, const Analysis& analysis) {
  const DataMoved& data = analysis.data;
  std::vector<CallTotal> sites = analysis.sites;
  std::erase_if(sites, [&](const CallTotal& site) {
    return InfoOf(analysis.locations[site.location].name).IsStartup();
  });
  return Section(analysis.has_framework ? "Call sites, all ranks" : "MPI call sites, all ranks",
                 {"<>>>>><",
                  {"function", "calls", "time", "waiting", "least (rank)", "most (rank)", "site"}},
                 sites,
                 [&](const CallTotal& site) {
                   const Location& location = analysis.locations[site.location];
                   const auto extreme = [&](int64_t ns, uint64_t rank) {
                     return fmt::format("{} ({})", Duration(ns), RankAt(run, rank));
                   };
                   return Row{location.name + (location.awaits ? ", waiting for it" : ""),
                              Count(site.count),
                              Duration(site.time_ns),
                              Duration(site.wait_ns),
                              extreme(site.ranks.min_ns, site.ranks.min_of),
                              extreme(site.ranks.max_ns, site.ranks.max_of),
                              location.source.Text()};
                 }) +
         GroupsSection(analysis) +
         Section("Sizes sent, all ranks",
                 {"<>>>>", {"function", "size", "messages", "total", "time"}}, data.sizes,
                 [](const DataMoved::Sizes& sizes) {
                   return Row{sizes.name,
                              Size(sizes.min_bytes) + (sizes.max_bytes != sizes.min_bytes
                                                           ? " - " + Size(sizes.max_bytes)
                                                           : ""),
                              Count(sizes.count), Size(sizes.bytes), Duration(sizes.time_ns)};
                 }) +
         Section("File I/O, all ranks", {"<>>><", {"function", "calls", "size", "time", "file"}},
                 data.io, AccessRow) +
         Section("One-sided traffic, all ranks", {"<>>>", {"function", "calls", "size", "time"}},
                 data.one_sided, [](const DataMoved::Access& access) {
                   Row row = AccessRow(access);
                   row.pop_back();
                   return row;
                 });
}

}  // namespace libprof
