#include "merge/report/report_text.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>
#include <numeric>
#include <set>

#include "merge/base/words.h"
#include "merge/report/report.h"
#include "merge/report/text_table.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr size_t kMaxRankRows = 16;
constexpr size_t kMaxTrafficRows = 10;
constexpr size_t kMaxClockRows = 8;

// Starting and ending MPI can dwarf a short run, and say nothing about the program.
int64_t WorkingNs(const Summary::Rank& rank) { return rank.wall_ns.value_or(0) - rank.startup_ns; }
int64_t WorkingMpiNs(const Summary::Rank& rank) { return rank.mpi_ns - rank.startup_ns; }

std::string OverheadLine(const Run& run, const Summary& summary) {
  const std::optional<int64_t> overhead_ns = run.OverheadNs();
  if (!overhead_ns) return "";
  int64_t wall_ns = 0;
  for (const Summary::Rank& rank : summary.ranks)
    wall_ns = std::max(wall_ns, rank.wall_ns.value_or(0));
  const std::string share =
      *overhead_ns < wall_ns ? fmt::format(" ({} of the run)", Percent(*overhead_ns, wall_ns)) : "";
  return fmt::format("  overhead about {} a rank{}, not counted as time in MPI\n",
                     Duration(*overhead_ns), share);
}

std::string Heading(const Run& run, const Summary& summary) {
  const ProcessInfo& first = run.ranks.front().process;
  std::vector<std::string> command;
  for (const std::string& word : first.command) command.push_back(ShellWord(word));
  std::set<std::string> hosts;
  for (const Summary::Rank& rank : summary.ranks) hosts.insert(rank.host);
  const auto start = static_cast<std::time_t>(first.start_unix_ns / 1'000'000'000);
  std::string state = summary.complete ? "complete" : "INCOMPLETE: see the warnings";
  return fmt::format(
      "Run {}\n  command  {}\n  started  {:%Y-%m-%d %H:%M:%S} UTC\n  job      {} on {}; {}\n"
      "  trace    {}\n{}",
      Printable(run.id), fmt::join(command, " "), fmt::gmtime(start), Count(run.world_size, "rank"),
      Count(hosts.size(), "host"), first.UsesMpi() ? Printable(first.mpi_library) : "no MPI", state,
      OverheadLine(run, summary));
}

std::string Label(const Summary::Rank& rank) {
  return rank.child_of ? fmt::format("{}, child of {}", rank.rank, *rank.child_of)
                       : std::to_string(rank.rank);
}

std::string RanksSection(const Summary& summary) {
  std::vector<size_t> ranks(summary.ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::string title = "Ranks";
  if (ranks.size() > kMaxRankRows) {
    std::ranges::stable_sort(ranks, std::greater(), [&](size_t at) {
      return Ratio(WorkingMpiNs(summary.ranks[at]), WorkingNs(summary.ranks[at]));
    });
    ranks.erase(ranks.begin() + kMaxRankRows / 2, ranks.end() - kMaxRankRows / 2);
    title += fmt::format(": the {0} most and {0} least in MPI, of {1} (--json has all)",
                         kMaxRankRows / 2, Count(summary.ranks.size()));
  }
  TextTable table("><>>>>>>>", {"rank", "host", "wall", "init+finalize", "other MPI", "MPI share*",
                                "compute", "waiting", "caused"});
  for (const size_t at : ranks) {
    const Summary::Rank& rank = summary.ranks[at];
    const RankAnalysis& own = summary.analysis.ranks[at];
    if (!rank.wall_ns) {
      table.AddRow({Label(rank), rank.host, "no calls"});
      continue;
    }
    table.AddRow({Label(rank), rank.host, Duration(*rank.wall_ns), Duration(rank.startup_ns),
                  Duration(WorkingMpiNs(rank)), Percent(WorkingMpiNs(rank), WorkingNs(rank)),
                  own.compute_ns ? Duration(*own.compute_ns) : "-", Duration(own.wait_ns),
                  Duration(own.caused_ns)});
  }
  return title + "\n" + table.Render() + "  * of the time between MPI_Init and MPI_Finalize\n";
}

std::string CallsSection(const Summary& summary) {
  double total_ns = 0;
  for (const Summary::Call& call : summary.calls) total_ns += static_cast<double>(call.time_ns);
  TextTable table("<>>>>", {"function", "calls", "time", "mean", "share"});
  for (const Summary::Call& call : summary.calls) {
    table.AddRow({call.name, Count(call.count), Duration(call.time_ns),
                  Duration(static_cast<int64_t>(static_cast<uint64_t>(call.time_ns) / call.count)),
                  Percent(call.time_ns, static_cast<int64_t>(std::min(total_ns, 9e18)))});
  }
  uint64_t on_device = 0;
  for (const Summary::Call& call : summary.calls) on_device += call.device_count;
  return "MPI calls, all ranks\n" + table.Render() +
         (on_device != 0
              ? fmt::format("  {} had a buffer in GPU memory\n", Count(on_device, "call"))
              : "");
}

std::string MessagesSection(const Summary::Messages& messages) {
  std::string text = fmt::format(
      "Point-to-point messages\n  {} matched; {} and {} unmatched; {} received before being sent\n",
      Count(messages.matched), Count(messages.unmatched_sends, "send"),
      Count(messages.unmatched_receives, "receive"), Count(messages.backwards));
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

std::string TextReport(const Run& run, const Summary& summary) {
  std::string text =
      Heading(run, summary) + FindingsSection(run, summary) + AnalysisSections(run, summary);
  if (std::ranges::any_of(run.ranks,
                          [](const RankTrace& rank) { return rank.process.UsesMpi(); })) {
    text += fmt::format("\n{}\n{}{}\n{}", RanksSection(summary), CallsSection(summary),
                        TableSections(run, summary.analysis), MessagesSection(summary.messages));
  }
  return text + ActivitySections(run, summary.activities) + ClocksSection(run.clocks);
}

}  // namespace libprof
