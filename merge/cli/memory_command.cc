// `prof memory`.

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/words.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/write/memory.h"

namespace libprof {
namespace {

void WritePlot(const Run& run, const Memory& memory, const std::filesystem::path& path) {
  if (memory.measured.empty()) {
    throw Error("there is nothing to plot, since " + memory.ranks.front().unavailable +
                ".\nProfile the job again.");
  }
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  std::error_code ignored;  // Creating the file reports it.
  std::filesystem::create_directories(folder, ignored);
  File file = File::CreateTemporary(folder, "Name another file with --plot.");
  file.Write(0, PlotMemory(run, memory));
  file.Publish(path);
}

// What could not be measured is no pass.
int Check(const Run& run, const Memory& memory, double threshold_percent) {
  std::vector<uint32_t> failed;
  std::vector<uint32_t> unknown = run.missing_ranks;
  for (size_t at = 0; at < run.ranks.size(); ++at) {
    const RankMemory& rank = memory.ranks[at];
    if (rank.growth.is_leak ||
        (rank.tightest && 100 * rank.tightest->Share() > threshold_percent)) {
      failed.push_back(run.ranks[at].process.rank);
    } else if (!rank.tightest || !rank.growth.unavailable.empty()) {
      unknown.push_back(run.ranks[at].process.rank);
    }
  }
  if (!failed.empty()) {
    PrintMessage(
        fmt::format("the check failed for {}: a leak, or more than {:g}% of a limit in use.",
                    Ranks(failed), threshold_percent));
    return kExitFound;
  }
  if (unknown.empty()) return 0;
  std::ranges::sort(unknown);
  PrintMessage(fmt::format(
      "the check could not measure {}.\nIt needs a run of 3 s or more, with LIBPROF_MONITOR on.",
      Ranks(unknown)));
  return kExitFailed;
}

}  // namespace

int MemoryCommand(const MemoryOptions& options) {
  const Run run = OpenRun(options.runs);
  const Memory memory = AnalyseMemory(run);
  std::vector<std::string> warnings = run.warnings;
  warnings.insert(warnings.end(), memory.warnings.begin(), memory.warnings.end());
  if (!options.plot.empty()) WritePlot(run, memory, options.plot);
  PrintResult(options.json ? JsonMemory(run, memory, warnings) : TextMemory(run, memory));
  PrintWarnings(warnings);
  return options.check ? Check(run, memory, options.threshold_percent) : 0;
}

}  // namespace libprof
