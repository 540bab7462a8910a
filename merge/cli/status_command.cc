// `prof status`.

#include <unistd.h>

#include <thread>

#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/report/status.h"

namespace libprof {

int StatusCommand(const StatusOptions& options) {
  const auto folders = FindRun(options.runs);
  const bool redraws = options.watch && !options.json && isatty(STDOUT_FILENO) != 0;
  std::vector<std::string> warned;
  for (bool first = true;; first = false) {
    Session session(folders, {CommandReadOptions().jobs}, Processes::Alone(),
                    Session::Extent::kEndOfRun);
    const Run& run = session.run();
    ReadContext context(run.catalog);
    const Status status = FindStatus(run, context);
    // Not those of the clocks, which are only for want of the rest of the run.
    for (std::string& warning : context.losses.warnings) session.AddWarning(std::move(warning));
    SourceNames& names = session.names();
    if (options.json) {
      PrintResult(JsonStatus(run, status, context.catalog, names, options.watch));
    } else {
      const std::string separator = first ? "" : "\n";
      PrintResult((redraws ? "\x1b[H\x1b[2J" : separator) +
                  TextStatus(run, status, context.catalog, names));
    }
    for (std::string& warning : session.FinishNames()) session.AddWarning(std::move(warning));
    if (std::exchange(warned, run.warnings) != run.warnings || redraws) PrintWarnings(warned);

    if (options.check && !status.Deadlocked().empty()) return kExitFound;
    const bool running = std::ranges::any_of(
        status.ranks, [](const RankStatus& rank) { return rank.liveness.IsAlive(); });
    if (!options.watch || !running) return 0;
    std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_s));
  }
}

}  // namespace libprof
