// `prof memory`.

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/formatter.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/report/diagnostics.h"
#include "merge/report/finding_formatter.h"
#include "merge/report/memory.h"

namespace libprof {
namespace {

void WritePlot(const Run& run, const Memory& memory, const std::filesystem::path& path) {
  const std::string plot = PlotMemory(run, memory);
  if (plot.empty()) {
    throw Error("there is nothing to plot, since " + Explain(memory.ranks.front().unavailable) +
                ".\nProfile the job again.");
  }
  WriteFile(path, plot, "Name another file with --plot.");
}

// Empty if it can be checked.
std::string WhyUnchecked(const RankTrace& trace, const RankMemory& rank,
                         const DeviceMemory& device) {
  if (!rank.unavailable.empty()) return Explain(rank.unavailable);
  if (!rank.growth.unavailable.empty()) return Explain(rank.growth.unavailable);
  if (rank.children.unavailable.code == Diagnostic::Code::kChildrenUnread)
    return Explain(rank.children.unavailable);
  if (!rank.children.growth.unavailable.empty()) return Explain(rank.children.growth.unavailable);
  if (!rank.tightest) return "no limit could be read";
  if (!trace.activities.gpu) return "";
  if (!device.unavailable.empty()) return Explain(device.unavailable);
  if (!device.growth.unavailable.empty()) return Explain(device.growth.unavailable);
  return device.headroom || trace.activities.devices.empty() ? ""
                                                             : "NVML gave no reading of its GPUs";
}

// The ranks that fail the check, by the reason.
std::map<std::string, std::set<uint32_t>> Failures(const Memory& memory, double threshold_percent) {
  const std::string full = fmt::format("more than {:g}% of a limit in use", threshold_percent);
  std::map<std::string, std::set<uint32_t>> failed;
  for (const ObjectLeak& leak : memory.object_leaks)
    failed["MPI objects that are never freed"].insert(leak.ranks.begin(), leak.ranks.end());
  for (const GpuUse& gpu : memory.gpus) {
    if (100 * gpu.memory.peak.bytes > threshold_percent * static_cast<double>(gpu.total))
      failed[full].insert(gpu.ranks.begin(), gpu.ranks.end());
  }
  for (uint32_t at = 0; at < memory.ranks.size(); ++at) {
    const RankMemory& rank = memory.ranks[at];
    const DeviceMemory& device = memory.devices[at];
    const bool fills_pool = std::ranges::any_of(device.pools, [&](const PoolMemory& pool) {
      return pool.limit && 100 * static_cast<double>(pool.peak) >
                               threshold_percent * static_cast<double>(*pool.limit);
    });
    if (rank.growth.is_leak || rank.children.growth.is_leak || device.growth.is_leak)
      failed["a leak"].insert(at);
    if (device.out_of_memory == OutOfMemory::kCertainly)
      failed["a failed allocation on a GPU"].insert(at);
    if (fills_pool || (rank.tightest && 100 * rank.tightest->Share() > threshold_percent))
      failed[full].insert(at);
  }
  std::erase_if(failed, [](const auto& entry) { return entry.second.empty(); });
  return failed;
}

// What could not be measured is no pass.
int CheckMemory(const Run& run, const Memory& memory, double threshold_percent) {
  std::map<std::string, std::vector<uint32_t>> unknown;
  if (!run.missing_ranks.empty()) unknown["no trace"] = run.missing_ranks;
  for (uint32_t at = 0; at < run.ranks.size(); ++at) {
    const RankTrace& rank = run.ranks[at];
    unknown[WhyUnchecked(rank, memory.ranks[at], memory.devices[at])].push_back(rank.process.rank);
  }
  unknown.erase("");
  for (const auto& [reason, ranks] : unknown) {
    PrintMessage(fmt::format("the check could not measure {} in full ({}).", Ranks(ranks), reason));
  }
  const auto failed = Failures(memory, threshold_percent);
  for (const auto& [reason, ranks] : failed) {
    PrintMessage(fmt::format("the check failed for {}: {}.",
                             Ranks(RanksAt(run, {ranks.begin(), ranks.end()})), reason));
  }
  if (!failed.empty()) return kExitFound;
  return unknown.empty() ? 0 : kExitFailed;
}

}  // namespace

int MemoryCommand(const MemoryOptions& options) {
  Session session = OpenRun(options.runs);
  const Run& run = session.run();
  const Summary& summary = session.Analyse(options.analysis).summary;
  const Memory memory = session.MeasureMemory();
  std::vector<std::string> warnings = WarningsOf(run, summary, session.FinishNames());
  std::ranges::move(Explain(memory.diagnostics), std::back_inserter(warnings));
  if (!options.plot.empty()) WritePlot(run, memory, options.plot);
  if (!options.bundle.empty()) {
    File file = File::CreateOutput(options.bundle, "Name another file with --bundle.");
    BundleMemory(run, memory, warnings, file.path());
    file.Publish(options.bundle);
  }
  PrintResult(options.json ? JsonMemory(run, memory, warnings) : TextMemory(run, memory));
  PrintWarnings(warnings);
  return options.check ? CheckMemory(run, memory, options.threshold_percent) : 0;
}

}  // namespace libprof
