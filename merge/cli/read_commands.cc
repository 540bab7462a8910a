// `prof merge` and `prof report`.

#include <fmt/format.h>

#include "merge/align/clocks.h"
#include "merge/base/error.h"
#include "merge/base/words.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/read/locate.h"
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

}  // namespace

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
                  const Selection& selection, const fs::path& path) {
  Timeline timeline;
  {
    ProgressBar bar("merging");
    timeline =
        WriteTimeline(run, profiles, selection, path, [&](double done) { bar.Update(done); });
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
  if (options.output.ends_with(kTraceSuffix)) {
    throw Error(
        fmt::format("{} is the name of a rank's trace, which must not be overwritten.\nEnd the "
                    "timeline's name in .xplane.pb.",
                    Show(options.output)));
  }
  if (options.output.ends_with(".pb")) {
    PrintResult(Merge(run, profiles, options.selection, options.output) + "\n");
    return 0;
  }
  const fs::path logs =
      options.output.empty() ? LogDirectoryOf(run.folder) : fs::path(options.output);
  const std::string merged = Merge(run, profiles, options.selection, TimelinePath(logs, run));
  PrintResult(fmt::format("{}\nview it with: xprof --logdir {}\n", merged, Show(Shortest(logs))));
  return 0;
}

int ReportCommand(const ReportOptions& options) {
  const Run run = OpenRun(options.runs);
  Summary summary;
  {
    ProgressBar bar("reading");
    ReadContext context(run.ChunkBytes() + run.ActivityBytes(),
                        [&](double done) { bar.Update(done); });
    summary = Summarise(run, context);
  }
  PrintResult(options.json ? JsonReport(run, summary) : TextReport(run, summary));
  PrintWarnings(summary.warnings);
  return 0;
}

}  // namespace libprof
