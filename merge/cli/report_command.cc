// `prof report`.

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/cli/mpi_team.h"
#include "merge/write/event_list.h"
#include "merge/write/report.h"

namespace libprof {
namespace {

void PrintEvents(const Run& run, const ReportOptions& options) {
  ReadContext context;
  SourceNames names(run, context.catalog);
  ListEvents(run, options.selection, options.json, context, names, PrintResult);
  std::vector<std::string> warnings = run.warnings;
  std::ranges::move(context.warnings, std::back_inserter(warnings));
  names.Finish(warnings);
  PrintWarnings(warnings);
}

Summary WritePage(const Run& run, const ReportOptions& options) {
  // Before the run is read, which can take long.
  File file = File::CreateOutput(options.html, "Name another file with --html.");
  AnalysisOptions analysis = options.analysis;
  analysis.chart = true;
  Memory memory;
  Summary summary = Analyse(run, analysis, &memory);
  file.Write(0, HtmlReport(run, summary, memory));
  file.Publish(options.html);
  return summary;
}

}  // namespace

int ReportCommand(const ReportOptions& options) {
  const std::unique_ptr<Team> team = JoinTeam();
  const Run run = OpenRun(options.runs, *team);
  // These need every event in one place.
  if (options.events || !options.html.empty()) team->Disband();
  if (options.events) {
    PrintEvents(run, options);
    return 0;
  }
  AnalysisOptions shared = options.analysis;
  shared.team = team.get();
  const Summary summary = options.html.empty() ? Analyse(run, shared) : WritePage(run, options);
  if (options.json) {
    PrintResult(JsonReport(run, summary));
  } else {
    PrintResult(options.html.empty() ? TextReport(run, summary)
                                     : fmt::format("wrote {}\n", Show(options.html)));
  }
  PrintWarnings(summary.warnings);
  return 0;
}

}  // namespace libprof
