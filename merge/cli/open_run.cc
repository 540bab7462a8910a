// What the commands that read one run share.

#include "collector/local_buffers.h"
#include "merge/align/clocks.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/history/store.h"
#include "merge/read/locate.h"
#include "merge/read/team_run.h"
#include "proto/settings.h"

namespace libprof {

std::vector<std::filesystem::path> FindRun(const std::vector<std::string>& arguments) {
  namespace fs = std::filesystem;
  const fs::path logs = kDirSetting.Read();
  std::vector<fs::path> places(arguments.begin(), arguments.end());
  for (fs::path& place : places) {
    std::error_code error;
    if (place.empty() || fs::exists(place, error) ||
        fs::exists(logs / kRunsFolder / place, error) || !fs::is_directory(logs, error)) {
      continue;
    }
    std::vector<std::string> of_other_runs;
    const std::string name = place;
    for (const Record& record : ReadStore({logs}, of_other_runs)) {
      if (record.name == name) place = record.folder;
    }
  }
  CollectLocalBuffers();
  return LocateRun(places);
}

Run OpenRun(const std::vector<std::string>& arguments, Team& team) {
  Run run;
  if (team.leads()) {
    run = LoadRun(FindRun(arguments), team);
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
