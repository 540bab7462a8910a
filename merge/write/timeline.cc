#include "merge/write/timeline.h"

#include <fmt/format.h>

#include "merge/analyse/summary.h"
#include "merge/base/error.h"
#include "merge/base/words.h"
#include "merge/match/sweep.h"
#include "merge/write/activity_painter.h"
#include "merge/write/event_painter.h"
#include "merge/write/memory_painter.h"
#include "merge/write/profile_copier.h"
#include "proto/format.h"
#include "proto/planted_links.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// XProf's overview and op stats read only the plane of this name, so every rank is a line of it.
constexpr std::string_view kPlane = "/host:CPU";
constexpr std::string_view kHost = kTimelineName.substr(0, kTimelineName.find('.'));

// Gives each message that the timeline shows whole an arrow.
class ArrowFinder final : public RunObserver {
 public:
  ArrowFinder(const Run& run, const Selection& selection, FlowTable& flows, Timeline& timeline)
      : run_(run), selection_(selection), flows_(flows), timeline_(timeline) {}

  void OnEvent(uint32_t /*rank*/, const RunEvent& event) override {
    // A call that was the very last thing to happen must still be wide enough to see.
    const bool unfinished = event.kind == Event::Kind::kUnfinished;
    end_ns_ = std::max(end_ns_, event.end_ns + (unfinished ? event.end_ns / 50 : 0));
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    if (!Shows(send) || !Shows(receive)) return;
    const Flow flow{.id = ++timeline_.arrows, .flight_ns = *receive.time_ns - *send.time_ns};
    flows_.Set(send.place, flow);
    flows_.Set(receive.place, flow);
  }

  void OnUnmatched(Side /*side*/, const MessageEnd& /*end*/) override { ++timeline_.unmatched; }

  int64_t end_ns() const { return end_ns_; }

 private:
  bool Shows(const MessageEnd& end) const {
    return end.time_ns && selection_.Overlaps(*end.time_ns, *end.time_ns) &&
           selection_.HasRank(run_.ranks[end.place.rank].process.rank);
  }

  const Run& run_;
  const Selection& selection_;
  FlowTable& flows_;
  Timeline& timeline_;
  int64_t end_ns_ = 0;
};

void PaintCalls(const Run& run, uint32_t r, const Selection& selection, int64_t run_end_ns,
                ReadContext& context, EventPainter& painter, const AnalysisPainter& analysis,
                RankRows& rows) {
  const RankTrace& rank = run.ranks[r];
  for (uint32_t t = 0; t < rank.threads.size(); ++t) {
    XLineWriter& line = rows.OfCalls(rank.threads[t]);
    AnalysisPainter::Waits waits = analysis.WaitsOf(analysis.lanes().OfThread(r, t));
    int64_t last_ns = rank.scale.Time(rank.process.start.ticks);
    for (ThreadReader reader(rank, rank.threads[t], context); reader.Next();) {
      const RunEvent& event = reader.event();
      if (reader.resumption() && last_ns < event.begin_ns &&
          selection.Overlaps(last_ns, event.begin_ns)) {
        painter.PaintGap(rank, last_ns, event.begin_ns, line);
      }
      last_ns = event.end_ns;
      const int64_t end_ns = event.kind == Event::Kind::kUnfinished ? run_end_ns : event.end_ns;
      if (selection.Overlaps(event.begin_ns, end_ns)) {
        painter.Paint(event, rank.scale, {r, t, event.first_step}, waits, line);
      }
    }
    line.Spill();
  }
}

bool IsXprofCache(std::string_view name) {
  return name.ends_with("SSTABLE") || name.ends_with(".events.parquet") ||
         name.ends_with(".hlo_proto.pb") || name.ends_with("cache_version.txt") ||
         name == ".cached_tools.json" ||
         (name.ends_with(".pb") && name.find(".op_stats") != std::string_view::npos);
}

// XProf trusts any cache that it finds beside a timeline. Other files there are the user's.
void RemoveCaches(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (IsXprofCache(entry.path().filename().string())) fs::remove(entry);
  }
}

}  // namespace

fs::path TimelinePath(const fs::path& log_directory, const Run& run) {
  const fs::path folder = fs::path(kTimelinesFolder) / run.id;
  if (const std::optional<fs::path> link = FindPlantedLink(log_directory, folder)) {
    throw Error(
        fmt::format("{} is another user's link, so nothing is written there.\nName another place "
                    "with `prof merge --output`.",
                    Show(*link)));
  }
  return log_directory / folder / kTimelineName;
}

Timeline WriteTimeline(const Run& run, const std::vector<ForeignProfile>& profiles,
                       const Selection& selection, const AnalysisOptions& options,
                       const fs::path& path, const std::function<void(double)>& on_progress) {
  selection.RequireRankOf(run);
  File file = File::CreateOutput(path, "Name another place with --output.");
  const fs::path folder = file.path().parent_path();

  ReadContext context(BytesToSummarise(run) + run.ChunkBytes() + run.ActivityBytes(), on_progress);
  SourceNames names(run, context.catalog);
  Timeline timeline;
  FlowTable flows(run, folder);
  ArrowFinder arrows(run, selection, flows, timeline);
  const Summary summary = Summarise(run, context, names, options, &arrows);
  timeline.warnings = summary.warnings;
  int64_t end_ns = arrows.end_ns();
  for (const RankTrace& rank : run.ranks) {
    if (!rank.activities.frames.empty()) end_ns = std::max(end_ns, rank.scale.Time(rank.end_ticks));
    if (rank.pulse) end_ns = std::max(end_ns, rank.scale.Time(rank.pulse->ticks));
  }
  for (const ForeignProfile& profile : profiles) end_ns = std::max(end_ns, profile.EndNs(run));
  selection.RequireBeginBy(end_ns);

  XSpaceWriter space(folder);
  XPlaneWriter& host = space.AddPlane(0, kPlane);
  DevicePlanes devices(space, run);
  AnalysisPainter analysis(run, summary.analysis, selection, /*with_steps=*/profiles.empty(),
                           timeline.warnings);
  EventPainter calls(host, context.catalog, names, flows, analysis, end_ns);
  ActivityPainter activities(host, devices, run, context.catalog, analysis, end_ns);
  MemoryPainter memory(run, selection, names, space, host);
  ProfileCopier copier(space, host, devices, selection, timeline.warnings);
  for (uint32_t r = 0; r < run.ranks.size(); ++r) {
    const RankTrace& rank = run.ranks[r];
    if (!selection.HasRank(rank.process.rank)) continue;
    ++timeline.ranks;
    RankRows rows(space, rank, context.catalog);
    PaintCalls(run, r, selection, end_ns, context, calls, analysis, rows);
    for (LaunchJoiner joiner(rank, context); joiner.Next();) {
      activities.Paint(joiner.activity(), r, selection, rows);
      memory.Paint(rank, joiner.activity());
    }
    memory.FinishRank(rank);
    activities.FinishRank(r, selection, rows);
    rows.Finish(host, devices);
    for (const ForeignProfile& profile : profiles) {
      if (profile.rank == r) copier.Copy(profile, rank);
    }
  }
  memory.Finish();
  analysis.PaintCriticalPath(space, host);
  analysis.PaintSteps(space, host, false);
  for (XPlaneWriter* device : devices.OfRun()) analysis.PaintSteps(space, *device, true);
  devices.AddWarning(timeline.warnings);
  timeline.devices = devices.shown();
  timeline.events = space.Write(file, kHost, timeline.warnings);

  RemoveCaches(folder);
  file.Publish(path);
  return timeline;
}

}  // namespace libprof
