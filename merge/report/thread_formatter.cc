#include "merge/report/thread_formatter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/formatter.h"
#include "merge/report/finding_formatter.h"

namespace libprof {
namespace {

// A sentence has no room for a long template's arguments.
std::string Brief(const std::string& function) {
  constexpr size_t kLongName = 40;
  if (function.size() <= kLongName || function.find("operator<") != std::string::npos)
    return Shortened(function);
  std::string name;
  int depth = 0;
  for (const char letter : function) {
    if (letter == '>' && depth != 0) --depth;
    if (depth == 0) name += letter;
    if (letter == '<' && depth++ == 0) name += "...";
  }
  return Shortened(name);
}

// "relax, called from main (1.2 s); ...", after `lead`. Empty if it has none.
std::string FunctionList(std::string_view lead, const Finding& finding) {
  std::vector<std::string> parts;
  for (const FunctionTime& function : finding.functions) {
    const Samples::Chain& chain = function.chain;
    std::string callers = chain.size() > 1 ? ", called from " + Brief(chain[1]) : "";
    if (function.needs_second_caller) callers += " under " + Brief(chain[2]);
    parts.push_back(fmt::format("{}{} ({})", Brief(chain[0]), callers, Duration(function.time_ns)));
  }
  return parts.empty() ? "" : fmt::format("{}{}", lead, fmt::join(parts, "; "));
}

std::string OnFile(const Finding& finding) {
  return finding.file.empty() ? "" : ", mostly on " + finding.file;
}

// Why the first of the ranks has too few CPUs, as far as the run shows it.
std::string WhyCrowded(const Run& run, const ThreadSummary& threads, uint32_t index) {
  const RankThreads& own = threads.ranks[index];
  const std::string cpus = fmt::format("{} ({})", Count(own.cpus.size(), "CPU"), CpuList(own));
  const uint32_t rank = run.ranks[index].process.rank;
  if (own.working_threads > own.cpus.size()) {
    return fmt::format(
        "Rank {} has {} on {}. Bind it to more, or start fewer threads.{}", rank,
        Count(own.working_threads, "working thread"), cpus,
        run.ranks[index].process.mpi_library.starts_with("Open MPI")
            ? fmt::format(" With Open MPI, add --map-by slot:PE={}.", own.working_threads)
            : "");
  }
  std::vector<uint32_t> sharing;
  uint64_t working = 0;
  for (uint32_t other = 0; other < run.ranks.size(); ++other) {
    const RankThreads& theirs = threads.ranks[other];
    if (run.ranks[other].process.host != run.ranks[index].process.host || theirs.cpus.empty() ||
        !std::ranges::includes(own.cpus, theirs.cpus))
      continue;
    sharing.push_back(other);
    working += theirs.working_threads;
  }
  if (working > own.cpus.size()) {
    return fmt::format("The {} of {} share {}. Check the binding, and the ranks on a host.",
                       Count(working, "working thread"), Ranks(RanksAt(run, sharing)), cpus);
  }
  return fmt::format(
      "Rank {} may use {}, and other work runs there too: look for other processes on {}.", rank,
      cpus, run.ranks[index].process.host);
}

std::string ImbalanceText(const ThreadSummary::Region& region) {
  return fmt::format(
      " The worst is at {}, whose {} for {} of it.{}", region.source.Text(),
      region.threads == 1 ? "one thread works" : Count(region.threads, "thread") + " work",
      Share(region.work_ns, region.thread_ns),
      region.IsTiny()
          ? fmt::format(" It lasts only {} at a time, so starting its threads takes much of that.",
                        Duration(region.MeanNs()))
          : "");
}

std::string HotspotText(const Analysis& analysis, const Finding& finding) {
  const std::string& name = finding.functions.front().chain.front();
  // All that has no symbol in a module is counted together, under the module's name in brackets.
  const std::string_view lead =
      name.starts_with('[') ? "The hottest code has no name. It is in" : "The hottest function is";
  std::string text = fmt::format("{} {}, with {}", lead, Brief(name), ShareText(analysis, finding));
  const auto line =
      std::ranges::find(analysis.samples.lines, name,
                        [](const SampleSummary::Line& any) { return any.source.function; });
  if (line != analysis.samples.lines.end()) text += "; its hottest line is " + line->source.Line();
  std::vector<std::string> others;
  for (const FunctionTime& function : std::span(finding.functions).subspan(1))
    others.push_back(Brief(function.chain.front()));
  return text + (others.empty() ? "." : fmt::format(". Next: {}.", fmt::join(others, ", ")));
}

}  // namespace

std::string_view NameOf(ThreadState state) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"unknown", "running", "kernel", "io", "blocked", "preempted", "gc", "ended"});
  return kNames.at(static_cast<size_t>(state));
}

std::string WhyNoSamples(const std::string& said) {
  return said.empty() ? "nothing was sampled, as with --sample 0 or in a very short run" : said;
}

std::string WhyNoStack(const std::string& said) {
  if (said.empty()) return "the thread was in the kernel, or moved on";
  if (said.starts_with("SIGURG"))
    return "--sampler timer needs SIGURG, which the program uses itself";
  return fmt::format(
      "the host denied a perf event ({}). Run with --sampler timer, which takes stacks by a signal",
      said);
}

std::string CauseText(const Finding& finding) {
  if (!finding.cause || finding.cause == Finding::Cause::kGpu) return "";
  const std::string lead = finding.is_master ? " That time is " : " The extra time is ";
  if (finding.cause == Finding::Cause::kCompute) {
    return finding.functions.empty()
               ? lead + "spent computing."
               : FunctionList(finding.is_unsure ? lead + "probably in " : lead + "in ", finding) +
                     ".";
  }
  constexpr auto kCauses = std::to_array<std::string_view>(
      {"", "on file I/O", "asleep or blocked", "waiting for a core",
       "in Python's garbage collector", "", "waiting for a DataLoader"});
  return fmt::format("{}spent {}{}{}.", lead, kCauses.at(static_cast<size_t>(*finding.cause)),
                     OnFile(finding),
                     FunctionList(finding.is_unsure ? ", probably in " : ", in ", finding));
}

std::string ThreadFindingText(const Run& run, const Analysis& analysis, const Finding& finding) {
  if (finding.kind == Finding::Kind::kHotspot) return HotspotText(analysis, finding);
  const std::string share = ShareText(analysis, finding);
  const std::string who = Ranks(RanksAt(run, finding.ranks));
  const RankThreads& first = analysis.threads.ranks[finding.ranks.front()];
  const uint32_t first_rank = run.ranks[finding.ranks.front()].process.rank;
  switch (finding.kind) {
    case Finding::Kind::kIo:
      return fmt::format("{} is file I/O, on {}{}{}.", share, who, OnFile(finding),
                         FunctionList(". It is in ", finding));
    case Finding::Kind::kBinding:
      return fmt::format("{} is lost waiting for a core, on {}. {}", share, who,
                         WhyCrowded(run, analysis.threads, finding.ranks.front()));
    case Finding::Kind::kSerialSection:
      return fmt::format(
          "{} is lost to serial code on {}: outside its parallel regions, one of rank "
          "{}'s {} works{}.",
          share, who, first_rank, Count(first.own_regions.threads, "OpenMP thread"),
          FunctionList(". That time is in ", finding));
    case Finding::Kind::kThreadImbalance:
      return fmt::format("{} is OpenMP's threads waiting inside parallel regions, on {}.{}", share,
                         who, ImbalanceText(analysis.threads.regions[finding.region.value_or(0)]));
    case Finding::Kind::kPageFaults:
      return fmt::format(
          "Page faults take about {}, on {}: rank {} has {} a second, far more than its "
          "memory needs{}. Reuse large buffers, or set MALLOC_TRIM_THRESHOLD_ and "
          "MALLOC_MMAP_THRESHOLD_ above their size.",
          share, who, first_rank,
          Count(static_cast<uint64_t>(static_cast<double>(first.churned_faults) /
                                      Seconds(first.faults_span_ns))),
          FunctionList(". They are in ", finding));
    default:
      if (analysis.has_framework) {
        return fmt::format(
            "{} is not analysed: rank {} runs for {} before init_process_group and for {} after "
            "its last call.",
            share, first_rank, Duration(first.before_mpi_ns), Duration(first.after_mpi_ns));
      }
      return fmt::format(
          "{} is outside MPI, where nothing is traced: rank {} runs for {} "
          "before MPI_Init and for {} after MPI_Finalize.",
          share, first_rank, Duration(first.before_mpi_ns), Duration(first.after_mpi_ns));
  }
}

std::string CpuList(const RankThreads& rank) {
  return Ranges(std::vector(rank.cpus.begin(), rank.cpus.end()));
}

}  // namespace libprof
