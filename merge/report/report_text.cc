#include "merge/report/report_text.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>
#include <numeric>
#include <set>

#include "merge/base/formatter.h"
#include "merge/report/memory.h"
#include "merge/report/overview.h"
#include "merge/report/report.h"
#include "merge/report/text_table.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr size_t kMaxRankRows = 16;
constexpr size_t kMaxTrafficRows = 10;
constexpr size_t kMaxClockRows = 8;

std::string OverheadLine(const Run& run, const Summary& summary) {
  const std::optional<int64_t> overhead_ns = run.OverheadNs();
  if (!overhead_ns) return "";
  int64_t wall_ns = 0;
  // With MPI's start, since libprof's own is a part of the cost.
  for (const Summary::Rank& rank : summary.ranks)
    wall_ns = std::max(wall_ns, rank.wall_ns.value_or(0));
  const std::string share = *overhead_ns < wall_ns && !summary.analysis.is_narrowed
                                ? fmt::format(" ({} of its time)", Percent(*overhead_ns, wall_ns))
                                : "";
  return fmt::format("  overhead about {} a rank{}, not counted as time in {}\n",
                     Duration(*overhead_ns), share, summary.analysis.CallsLabel());
}

std::string Heading(const Run& run, const Summary& summary) {
  const ProcessInfo& first = run.ranks.front().process;
  std::vector<std::string> command;
  for (const std::string& word : first.command) command.push_back(ShellWord(word));
  std::set<std::string> hosts;
  for (const Summary::Rank& rank : summary.ranks) hosts.insert(rank.host);
  const auto start = static_cast<std::time_t>(first.start_unix_ns / 1'000'000'000);
  std::string libraries = run.Framework();
  if (first.UsesMpi()) libraries += (libraries.empty() ? "" : "; ") + first.mpi_library;
  if (!first.UsesMpi() && libraries.empty()) libraries = "no MPI";
  std::string state = summary.complete ? "complete" : "INCOMPLETE: see the warnings";
  return fmt::format(
      "Run {}\n  command  {}\n  started  {:%Y-%m-%d %H:%M:%S} UTC\n  job      {} on {}; {}\n"
      "  trace    {}\n{}",
      Printable(run.id), fmt::join(command, " "), fmt::gmtime(start), Count(run.world_size, "rank"),
      Count(hosts.size(), "host"), Printable(libraries), state, OverheadLine(run, summary));
}

std::string TimeSection(const Run& run, const Analysis& analysis) {
  const std::vector<NamedTime> parts = DivideTime(analysis);
  const std::string scope = ScopeText(run, analysis);
  if (parts.empty()) return scope.empty() ? "" : "\n" + Wrapped("", scope);
  int64_t all_ns = 0;
  for (const NamedTime& part : parts) AddTime(all_ns, part.time_ns);
  std::vector<std::string> shares;
  for (const NamedTime& part : parts) {
    if (Ratio(part.time_ns, all_ns) >= 0.005)
      shares.push_back(part.name + " " + Share(part.time_ns, all_ns));
  }
  const bool uses_mpi = run.ranks.front().process.UsesMpi() && !analysis.is_narrowed;
  std::string without = uses_mpi ? ", without MPI's start and end" : "";
  if (const int64_t set_up_ns = analysis.training.set_up_ns; set_up_ns != 0)
    without = fmt::format(", without {} of set-up before the first step", Duration(set_up_ns));
  std::string text = fmt::format(
      "\nTime: {}{}\n{}",
      Duration(analysis.is_kept_part ? analysis.efficiency.run_ns : analysis.analysed_ns), without,
      Wrapped("  ", fmt::to_string(fmt::join(shares, ", "))));
  const Steps& steps = analysis.steps;
  // Where a few of them have nearly all the time, their median says nothing about the run.
  const bool is_typical =
      Scaled(steps.median_ns, static_cast<double>(steps.times.count)) > analysis.analysed_ns / 10;
  if (steps.unavailable.empty() && !analysis.is_kept_part && is_typical)
    text += fmt::format("  {}, with a median of {}\n", Count(steps.times.count, "step"),
                        Duration(steps.median_ns));
  return scope.empty() ? text : text + Wrapped("  ", scope);
}

std::string Label(const Summary::Rank& rank) {
  return rank.child_of ? fmt::format("{}, child of {}", rank.rank, *rank.child_of)
                       : std::to_string(rank.rank);
}

std::string RanksSection(const Summary& summary) {
  const Analysis& analysis = summary.analysis;
  std::vector<size_t> ranks(summary.ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::erase_if(ranks, [&](size_t at) { return !analysis.ranks[at].is_shown; });
  const size_t count = ranks.size();
  const auto waiting = [&](int64_t ns) {
    return analysis.waits_unavailable.empty() ? Duration(ns) : "-";
  };
  std::string title = "Ranks";
  if (ranks.size() > kMaxRankRows) {
    std::ranges::stable_sort(ranks, std::greater(), [&](size_t at) {
      return Ratio(summary.ranks[at].WorkingMpiNs(), summary.ranks[at].WorkingNs());
    });
    ranks.erase(ranks.begin() + kMaxRankRows / 2, ranks.end() - kMaxRankRows / 2);
    title += fmt::format(": the {0} most and {0} least in {2}, of {1} (--json has all)",
                         kMaxRankRows / 2, Count(count), analysis.CallsLabel());
  }
  const bool trains = analysis.has_framework;
  TextTable table("><>>>>>>>", {"rank", "host", "wall", trains ? "set-up" : "init+finalize",
                                trains ? "in calls" : "other MPI", trains ? "share*" : "MPI share*",
                                "compute", "waiting", "caused"});
  for (const size_t at : ranks) {
    const Summary::Rank& rank = summary.ranks[at];
    const RankAnalysis& own = analysis.ranks[at];
    if (!rank.wall_ns) {
      table.AddRow({Label(rank), rank.host, "no calls"});
      continue;
    }
    table.AddRow({Label(rank), rank.host, Duration(*rank.wall_ns),
                  Duration(rank.startup_ns + rank.set_up_ns), Duration(rank.WorkingMpiNs()),
                  Percent(rank.WorkingMpiNs(), rank.WorkingNs()),
                  own.compute_ns ? Duration(*own.compute_ns) : "-", waiting(own.wait_ns),
                  waiting(own.caused_ns)});
  }
  return title + "\n" + table.Render() +
         (trains ? "  * of the time after the set-up. Wall and set-up count from the rank's first "
                   "call.\n"
                 : "  * of the time between MPI_Init and MPI_Finalize\n");
}

std::string CallsSection(const Summary& summary) {
  double total_ns = 0;
  for (const Summary::Call& call : summary.calls) {
    if (!InfoOf(call.name).IsStartup()) total_ns += static_cast<double>(call.time_ns);
  }
  TextTable table("<>>>>", {"function", "calls", "time", "mean", "share"});
  for (const Summary::Call& call : summary.calls) {
    table.AddRow({call.name, Count(call.count), Duration(call.time_ns),
                  Duration(static_cast<int64_t>(static_cast<uint64_t>(call.time_ns) / call.count)),
                  InfoOf(call.name).IsStartup()
                      ? "-"
                      : Percent(call.time_ns, static_cast<int64_t>(std::min(total_ns, 9e18)))});
  }
  uint64_t on_device = 0;
  for (const Summary::Call& call : summary.calls) on_device += call.device_count;
  return (summary.analysis.has_framework ? "Calls, all ranks\n" : "MPI calls, all ranks\n") +
         table.Render() +
         (on_device != 0
              ? fmt::format("  {} had a buffer in GPU memory\n", Count(on_device, "call"))
              : "");
}

std::string MessagesSection(const Summary::Messages& messages) {
  std::string text = fmt::format(
      "Point-to-point messages\n  {} matched; {} and {} unmatched; {} received before being sent\n",
      Count(messages.matched), Count(messages.unmatched_sends, "send"),
      Count(messages.unmatched_receives, "receive"), Count(messages.backwards));
  if (messages.cut_off != 0) {
    text +=
        fmt::format("  {} may have their other end in what was dropped\n", Count(messages.cut_off));
  }
  if (messages.matrix.empty()) return text;

  std::vector<Summary::Traffic> pairs = messages.matrix;
  std::ranges::stable_sort(pairs, std::greater(), &Summary::Traffic::bytes);
  pairs.resize(std::min(pairs.size(), kMaxTrafficRows));
  TextTable table(">>>>", {"from", "to", "messages", "size"});
  for (const Summary::Traffic& pair : pairs) {
    table.AddRow(
        {std::to_string(pair.from), std::to_string(pair.to), Count(pair.count), Size(pair.bytes)});
  }
  text += table.Render();
  if (pairs.size() < messages.matrix.size()) {
    text += fmt::format("  and {} with less traffic (--json has all)\n",
                        Count(messages.matrix.size() - pairs.size(), "pair"));
  }
  return text;
}

std::string ClocksSection(const ClockQuality& quality) {
  if (quality.clocks.size() < 2) return "";
  std::string text = fmt::format(
      "\nClocks, against that of {}\n  {}", Printable(quality.clocks.front().host),
      quality.uncertainty_ns ? "aligned to within " + Duration(*quality.uncertainty_ns)
                             : "uncertainty unknown: no data flowed both ways between some hosts");
  if (quality.repair_ns != 0) {
    text += fmt::format("; times moved by up to {} to keep cause before effect",
                        Duration(quality.repair_ns));
  }

  std::vector<ClockQuality::Clock> clocks(quality.clocks.begin() + 1, quality.clocks.end());
  std::ranges::stable_sort(clocks, std::greater(), [](const ClockQuality::Clock& clock) {
    return clock.uncertainty_ns.value_or(std::numeric_limits<int64_t>::max());
  });
  const size_t left_out = clocks.size() - std::min(clocks.size(), kMaxClockRows);
  clocks.resize(clocks.size() - left_out);
  TextTable table("<>>>", {"host", "offset", "drift", "uncertainty"});
  for (const ClockQuality::Clock& clock : clocks) {
    if (!clock.uncertainty_ns) {
      table.AddRow({clock.host, "-", "-", "unknown"});
      continue;
    }
    const int64_t offset_ns = TickScale::Clamp(static_cast<double>(clock.offset_ns));
    table.AddRow({clock.host, (offset_ns < 0 ? "-" : "+") + Duration(std::abs(offset_ns)),
                  fmt::format("{:+.1f} ppm", clock.drift * 1e6), Duration(*clock.uncertainty_ns)});
  }
  text += "\n" + table.Render();
  if (left_out != 0) {
    text += fmt::format("  and {} aligned better (--json has all)\n", Count(left_out, "clock"));
  }
  return text;
}

}  // namespace

std::string TextReport(const Run& run, const Summary& summary, bool with_tables,
                       const Memory& memory) {
  constexpr size_t kScreenLines = 30;
  constexpr std::string_view kMore =
      "\nprof report --all has the tables, and --html FILE the charts.\n";
  std::string text = Heading(run, summary) + TimeSection(run, summary.analysis);
  const std::string of_memory = MemorySection(run, memory);
  if (!with_tables) {
    const size_t lines =
        kScreenLines - std::min(kScreenLines, LinesIn(text) + LinesIn(of_memory) + LinesIn(kMore));
    return text + FindingsSection(run, summary, lines) + of_memory + std::string(kMore);
  }
  text += FindingsSection(run, summary, std::numeric_limits<size_t>::max()) + of_memory +
          AnalysisSections(run, summary);
  if (std::ranges::any_of(run.ranks, [](const RankTrace& rank) {
        return rank.process.UsesMpi() || !rank.threads.empty();
      })) {
    text += fmt::format("\n{}\n{}{}\n{}", RanksSection(summary), CallsSection(summary),
                        TableSections(run, summary.analysis), MessagesSection(summary.messages));
  }
  return text + ActivitySections(run, summary.activities) + ClocksSection(run.clocks);
}

}  // namespace libprof
