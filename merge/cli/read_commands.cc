// `prof merge` and `prof report`.

#include <fmt/format.h>

#include "merge/align/clocks.h"
#include "merge/base/error.h"
#include "merge/base/words.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/read/locate.h"
#include "merge/write/event_list.h"
#include "merge/write/report.h"
#include "merge/write/timeline.h"
#include "proto/format.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// XProf needs about 300 bytes of memory for each.
constexpr uint64_t kManyEvents = 5'000'000;

fs::path Shortest(const fs::path& path) {
  std::error_code error;
  fs::path relative = fs::relative(path, error);
  return error || relative.empty() || *relative.begin() == ".." ? path : relative;
}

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

Run OpenRun(const std::vector<std::string>& arguments) {
  Run run = LoadRun(LocateRun({arguments.begin(), arguments.end()}));
  std::optional<ProgressBar> bar;  // Most runs have one clock, and nothing to wait for.
  AlignClocks(run, [&](double done) {
    if (!bar) bar.emplace("aligning clocks");
    bar->Update(done);
  });
  return run;
}

std::string Merge(const Run& run, const std::vector<ForeignProfile>& profiles,
                  const Selection& selection, const AnalysisOptions& options,
                  const fs::path& path) {
  Timeline timeline;
  {
    ProgressBar bar("merging");
    timeline = WriteTimeline(run, profiles, selection, options, path,
                             [&](double done) { bar.Update(done); });
  }
  if (timeline.unmatched != 0) {
    timeline.warnings.push_back(fmt::format("sends and receives with no partner, and no arrow: {}.",
                                            Count(timeline.unmatched)));
  }
  if (timeline.events > kManyEvents) {
    timeline.warnings.emplace_back(
        "XProf will be slow to open so many events. `prof merge --window` or `--ranks` shows a "
        "part.");
  }
  PrintWarnings(timeline.warnings);
  return fmt::format("merged {}{}{}, {} and {} into {}", Count(timeline.ranks, "rank"),
                     timeline.devices != 0 ? ", " + Count(timeline.devices, "GPU") : "",
                     !profiles.empty() ? ", " + Count(profiles.size(), "other profile") : "",
                     Count(timeline.events, "event"), Count(timeline.arrows, "message"),
                     Show(Shortest(path)));
}

int MergeCommand(const MergeOptions& options) {
  Run run = OpenRun(options.runs);
  const std::vector<ForeignProfile> profiles = FindProfiles(options.with, run);
  if (options.output.ends_with(".pb")) {
    PrintResult(Merge(run, profiles, options.selection, options.analysis, options.output) + "\n");
    return 0;
  }
  const fs::path logs =
      options.output.empty() ? LogDirectoryOf(run.folder) : fs::path(options.output);
  const std::string merged =
      Merge(run, profiles, options.selection, options.analysis, TimelinePath(logs, run));
  PrintResult(fmt::format("{}\nview it with: xprof --logdir {}\n", merged, Show(Shortest(logs))));
  return 0;
}

int ReportCommand(const ReportOptions& options) {
  const Run run = OpenRun(options.runs);
  if (options.events) {
    PrintEvents(run, options);
    return 0;
  }
  const Summary summary =
      options.html.empty() ? Analyse(run, options.analysis) : WritePage(run, options);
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
