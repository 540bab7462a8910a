// `prof status`.

#include <unistd.h>

#include <thread>

#include "merge/align/clocks.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/write/status.h"

namespace libprof {

int StatusCommand(const StatusOptions& options) {
  const auto folders = FindRun(options.runs);
  const bool redraws = options.watch && !options.json && isatty(STDOUT_FILENO) != 0;
  std::vector<std::string> warned;
  for (bool first = true;; first = false) {
    Run run = LoadEndOfRun(folders);
    // What alignment finds to warn of is only for want of the rest of the run.
    const size_t warnings = run.warnings.size();
    AlignClocks(run);
    run.warnings.resize(warnings);
    ReadContext context;
    const Status status = FindStatus(run, context);
    std::ranges::move(context.warnings, std::back_inserter(run.warnings));

    SourceNames names(run, context.catalog);
    if (options.json) {
      PrintResult(JsonStatus(run, status, context.catalog, names, options.watch));
    } else {
      const std::string separator = first ? "" : "\n";
      PrintResult((redraws ? "\x1b[H\x1b[2J" : separator) +
                  TextStatus(run, status, context.catalog, names));
    }
    names.Finish(run.warnings);
    if (std::exchange(warned, run.warnings) != run.warnings || redraws) PrintWarnings(warned);

    if (options.check && !status.Deadlocked().empty()) return kExitFound;
    const bool running = std::ranges::any_of(
        status.ranks, [](const RankStatus& rank) { return rank.life.IsAlive(); });
    if (!options.watch || !running) return 0;
    std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_s));
  }
}

}  // namespace libprof
