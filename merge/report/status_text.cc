#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/formatter.h"
#include "merge/report/memory.h"
#include "merge/report/status.h"
#include "merge/report/status_formatter.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr size_t kMaxLines = 24;
constexpr size_t kMaxFindingsOfKind = 4;

std::string StatusHeading(const Run& run, const Status& status) {
  std::map<RankState, size_t> counts;
  for (const RankStatus& rank : status.ranks) ++counts[rank.liveness.state];
  std::vector<std::string> parts;
  parts.reserve(counts.size() + 1);
  for (const auto& [state, count] : counts)
    parts.push_back(fmt::format("{} {}", Count(count), NameOf(state)));
  if (const size_t untraced = run.missing_ranks.size() + run.unlisted_ranks.size(); untraced != 0) {
    parts.push_back(Count(untraced) + " not traced");
  }
  return fmt::format("Run {}: {}, {}\n", Printable(run.id), Count(run.world_size, "rank"),
                     fmt::join(parts, ", "));
}

std::string MemoryLine(const Run& run) {
  std::optional<std::pair<uint64_t, uint32_t>> most;  // With its rank.
  std::optional<Pressure> tightest;
  for (const RankTrace& rank : run.ranks) {
    const Usage usage = LoadUsage(rank, kLatestReadings);
    if (usage.readings.empty()) continue;
    const Usage::Reading& last = usage.readings.back();
    if (!most || last.ResidentWithChildren() > most->first)
      most = {last.ResidentWithChildren(), rank.process.rank};
    KeepTighter(tightest, PressureOf(usage.header, last));
  }
  if (!most) return "";
  return fmt::format("Memory, as last read: at most {}, on rank {}{}.\n", Size(most->first),
                     most->second,
                     tightest ? fmt::format("; {} is left under {}", Size(tightest->Headroom()),
                                            TextFor(tightest->limit))
                              : "");
}

std::string GpuMemoryLine(const Run& run) {
  constexpr uint64_t kOfEachGpu = 64;
  std::vector<uint32_t> damaged;
  std::vector<GpuUse> gpus = MeasureGpus(run, 1, damaged, kOfEachGpu);
  std::erase_if(gpus, [](const GpuUse& gpu) { return !gpu.memory.unavailable.empty(); });
  if (gpus.empty()) return "";
  const GpuUse& fullest = *std::ranges::min_element(
      gpus, {}, [](const GpuUse& gpu) { return gpu.Headroom(static_cast<double>(gpu.last_used)); });
  return fmt::format("The fullest GPU, {}, has {} of {} in use.\n", Printable(ShortName(fullest)),
                     Size(fullest.last_used), Size(fullest.total));
}

std::string Times(const std::vector<int64_t>& times_ns) {
  if (times_ns.empty()) return "";
  const auto [least, most] = std::ranges::minmax(times_ns);
  return ", for " + (least >= most - most / 20 ? "" : Duration(least) + " to ") + Duration(most);
}

std::string Places(const Status& status, const StatusFormatter& formatter) {
  std::vector<const RankStatus*> ranks;
  ranks.reserve(status.ranks.size());
  for (const RankStatus& rank : status.ranks) ranks.push_back(&rank);
  std::string text;
  for (const Fold& fold : FoldRanks(formatter, ranks, kMaxLines)) {
    text +=
        fmt::format("  {}: {}{}{}{}{}\n", Ranges(fold.ranks), fold.text, formatter.At(fold.sites),
                    Times(fold.times_ns), formatter.Now(fold.ranks), fold.ending);
  }
  return text;
}

std::string Findings(const Status& status, const StatusFormatter& formatter) {
  std::string text;
  std::map<Diagnosis::Kind, size_t> counts;
  size_t left_out = 0;
  for (const Diagnosis& finding : status.findings) {
    if (++counts[finding.kind] > kMaxFindingsOfKind) {
      ++left_out;
    } else {
      text += "\n" + formatter.Of(finding) + "\n";
    }
  }
  if (left_out != 0)
    text += fmt::format("\nAnd {} like these (--json has all).\n", Count(left_out, "finding"));
  return text;
}

}  // namespace

std::string TextStatus(const Run& run, const Status& status, const Catalog& catalog,
                       SourceNames& names) {
  const StatusFormatter formatter(run, status, catalog, names);
  const std::string staleness = formatter.Staleness();
  return StatusHeading(run, status) + (staleness.empty() ? "" : staleness + "\n") +
         MemoryLine(run) + GpuMemoryLine(run) + "\n" + Places(status, formatter) +
         formatter.Stacks() + Findings(status, formatter);
}

}  // namespace libprof
