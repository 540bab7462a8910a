// `prof whatif`.
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/report/diagnostics.h"
#include "merge/report/what_if.h"

namespace libprof {

int WhatIfCommand(const WhatIfOptions& options) {
  const std::unique_ptr<Processes> processes = JoinLaunch();
  Session session = OpenRun(options.runs, *processes);
  AnalysisOptions analysis = options.analysis;
  analysis.scenario = options.scenario;
  const Summary& summary = session.Analyse(analysis).summary;
  session.ReleaseWorkers();
  const std::vector<std::string> warnings =
      WarningsOf(session.run(), summary, session.FinishNames());
  const Prediction prediction = summary.analysis.prediction.value_or(Prediction());
  PrintResult(options.json ? WhatIfJson(options.scenario, prediction, warnings)
                           : WhatIfText(options.scenario, prediction));
  PrintWarnings(warnings);
  return 0;
}

}  // namespace libprof
