// `prof report`.
#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/report/diagnostics.h"
#include "merge/report/event_list.h"
#include "merge/report/report.h"

namespace libprof {
namespace {

void PrintEvents(Session& session, const ReportOptions& options) {
  const Run& run = session.run();
  ReadContext context(run.catalog);
  ListEvents(run, options.analysis.part, options.json, context, session.names(), PrintResult);
  PrintWarnings(WarningsOf(run));
  PrintWarnings(context.losses.warnings);
  PrintWarnings(session.FinishNames());
}

}  // namespace

int ReportCommand(const ReportOptions& options) {
  constexpr std::string_view kRemedy = "Name another file with --html.";
  const std::unique_ptr<Processes> processes = JoinLaunch();
  Session session = OpenRun(options.runs, *processes);
  const Run& run = session.run();
  if (options.events) {
    session.ReleaseWorkers();
    PrintEvents(session, options);
    return 0;
  }
  const bool writes_page = !options.html.empty();
  // Before the run is read, which can take long.
  if (writes_page && session.executor().leads()) File::CreateOutput(options.html, kRemedy);
  AnalysisOptions analysis = options.analysis;
  analysis.needs_chart = writes_page;
  const Summary& summary = session.Analyse(analysis).summary;
  session.ReleaseWorkers();
  Memory memory;
  if (writes_page) {
    memory = session.MeasureMemory();
  } else if (!options.json && !analysis.IsNarrowed()) {
    memory = AnalyseReadings(run, summary, session.executor());
  }
  const std::vector<std::string> warnings = WarningsOf(run, summary, session.FinishNames());
  if (writes_page)
    WriteFile(options.html, HtmlReport(run, summary, memory, warnings, options.source), kRemedy);
  if (options.json) {
    PrintResult(JsonReport(run, summary, warnings));
  } else {
    PrintResult(writes_page ? fmt::format("wrote {}\n", Show(options.html))
                            : TextReport(run, summary, options.all, memory));
  }
  PrintWarnings(warnings);
  return 0;
}

}  // namespace libprof
