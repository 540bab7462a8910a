// What the commands that read one run share.

#include "merge/align/clocks.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/read/locate.h"
#include "merge/read/team_run.h"

namespace libprof {

Run OpenRun(const std::vector<std::string>& arguments, Team& team) {
  Run run;
  if (team.leads()) {
    run = LoadRun(LocateRun({arguments.begin(), arguments.end()}), team);
    std::optional<ProgressBar> bar;  // Most runs have one clock, and nothing to wait for.
    AlignClocks(run, [&](double done) {
      if (!bar) bar.emplace("aligning clocks");
      bar->Update(done);
    });
  } else {
    IndexRanks({}, std::nullopt, team, run);
  }
  ShareRun(team, run);
  return run;
}

Summary Analyse(const Run& run, const AnalysisOptions& options, Memory* memory) {
  ProgressBar bar("reading");
  ReadContext context(BytesToSummarise(run) + (memory != nullptr ? run.ActivityBytes() : 0),
                      [&](double done) { bar.Update(done); });
  SourceNames names(run, context.catalog);
  if (memory == nullptr) return Summarise(run, context, names, options);
  MemoryAnalyser analyser(run, context, names);
  Summary summary = Summarise(run, context, names, options, &analyser);
  *memory = analyser.Finish(summary.analysis);
  std::vector<std::string> unnamed;
  names.Finish(unnamed);
  for (const std::string& warning : unnamed) {
    if (std::ranges::count(summary.warnings, warning) == 0) summary.warnings.push_back(warning);
  }
  return summary;
}

}  // namespace libprof
