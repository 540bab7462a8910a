// `prof merge`.

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/export/exports.h"
#include "merge/read/locate.h"
#include "proto/format.h"
#include "proto/planted_links.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

fs::path Shortest(const fs::path& path) {
  std::error_code error;
  fs::path relative = fs::relative(path, error);
  return error || relative.empty() || *relative.begin() == ".." ? path : relative;
}

// An --output that is a folder gets the usual name in it.
fs::path ExportPath(const MergeOptions& options, const Run& run) {
  const bool is_archive = options.format.kind == MergeFormat::Kind::kOtf2;
  const fs::path name = options.format.usual_file;
  if (!options.output.empty())
    return !is_archive && (fs::is_directory(options.output) || options.output.ends_with('/'))
               ? options.output / name
               : fs::path(options.output);
  const fs::path logs = LogDirectoryOf(run.folder);
  const fs::path folder = fs::path(kExportsFolder) / run.id;
  if (const std::optional<fs::path> link =
          FindPlantedLink(logs, is_archive ? folder / name : folder))
    throw Error(
        fmt::format("{} is another user's link.\nName another place with --output.", Show(*link)));
  return logs / folder / name;
}

// Returns the file's path, and how many of what it holds.
std::pair<fs::path, uint64_t> Export(const MergeOptions& options, Session& session,
                                     decltype(&WriteSqlite) write) {
  // Their libraries write from one process.
  session.ReleaseWorkers();
  const Run& run = session.run();
  const Selection& selection = options.timeline.selection;
  selection.RequirePartOf(run);
  const fs::path path = ExportPath(options, run);
  const Exported exported = write(session, selection, path);
  PrintWarnings(exported.warnings);
  return {Shortest(path), exported.events};
}

// Returns what to print.
std::string Write(const MergeOptions& options, Session& session) {
  const Run& run = session.run();
  TimelineOptions timeline = options.timeline;
  const auto on_leader = [&](auto make) -> fs::path { return session.executor().OnLeader(make); };
  switch (options.format.kind) {
    case MergeFormat::Kind::kOtf2: {
      const auto [folder, records] = Export(options, session, WriteOtf2);
      return fmt::format("wrote {} to {}", Count(records, "record"), Show(folder / "traces.otf2"));
    }
    case MergeFormat::Kind::kSqlite: {
      const auto [path, events] = Export(options, session, WriteSqlite);
      return fmt::format("wrote {} to {}", Count(events, "event"), Show(path));
    }
    case MergeFormat::Kind::kPerfetto:
      timeline.format = &PerfettoFormat();
      return Merge(session, timeline, on_leader([&] { return ExportPath(options, run); }));
    case MergeFormat::Kind::kXplane:
      break;
  }
  if (options.output.ends_with(".pb")) return Merge(session, timeline, options.output);
  const fs::path logs = on_leader([&] {
    return options.output.empty() ? LogDirectoryOf(run.folder) : fs::path(options.output);
  });
  const std::string merged =
      Merge(session, timeline, on_leader([&] { return TimelinePath(logs, run); }));
  return fmt::format("{}\nview it with: xprof --logdir {}", merged, Show(Shortest(logs)));
}

}  // namespace

std::string Merge(Session& session, const TimelineOptions& options, const fs::path& path) {
  Timeline timeline = WriteTimeline(session, options, path);
  session.ReleaseWorkers();
  if (timeline.unmatched != 0) {
    timeline.warnings.push_back(fmt::format("sends and receives with no partner, and no arrow: {}.",
                                            Count(timeline.unmatched)));
  }
  PrintWarnings(timeline.warnings);
  return fmt::format("merged {}{}{}, {} and {} into {}", Count(timeline.ranks, "rank"),
                     timeline.devices != 0 ? ", " + Count(timeline.devices, "GPU") : "",
                     timeline.profiles != 0 ? ", " + Count(timeline.profiles, "other profile") : "",
                     Count(timeline.events, "event"), Count(timeline.arrows, "message"),
                     Show(Shortest(options.per_host ? path.parent_path() : path)));
}

int MergeCommand(const MergeOptions& options) {
  const std::unique_ptr<Processes> processes = JoinLaunch();
  Session session = OpenRun(options.runs, *processes);
  PrintResult(Write(options, session) + "\n");
  return 0;
}

}  // namespace libprof
