#include "merge/write/timeline_painter.h"

#include "merge/write/activity_painter.h"
#include "merge/write/event_painter.h"
#include "merge/write/memory_painter.h"
#include "merge/write/profile_copier.h"

namespace libprof {
namespace {

// XProf's overview and op stats read only the plane of this name, so every rank is a line of it.
constexpr std::string_view kPlane = "/host:CPU";
constexpr uint64_t kMaxSteps = 10'000;

// Paints one thread's calls, and folds the short ones.
class CallRow {
 public:
  CallRow(const RankTrace& rank, const Catalog& catalog, XPlaneWriter& plane, XLineWriter& line,
          Detail& detail)
      : rank_(rank), catalog_(catalog), plane_(plane), line_(line), detail_(detail) {}

  // False if it is to be painted.
  bool Fold(const RunEvent& event, AnalysisPainter::Waits& waits) {
    if (detail_.fold_ns == 0) return false;
    if (event.kind == Event::Kind::kContinued) return true;
    const bool is_long =
        event.end_ns - event.begin_ns >= detail_.fold_ns || event.kind == Event::Kind::kUnfinished;
    if (is_long || event.end_ns - block_.begin_ns() > detail_.fold_ns) Flush();
    // A call ends after those that were made from inside it.
    const int64_t begin_ns = std::clamp(painted_ns_, event.begin_ns, event.end_ns);
    if (is_long) {
      painted_ns_ = event.end_ns;
      return false;
    }
    block_.Cover(begin_ns, event.end_ns);
    for (const PollCount& polls : event.polls)
      block_.Add(catalog_.site(static_cast<uint32_t>(polls.shape)).function, polls.calls,
                 rank_.scale.Length(polls.ticks));
    if (event.kind == Event::Kind::kCall)
      block_.Add(catalog_.site(event.steps[0].shape.site).function, 1,
                 event.end_ns - event.begin_ns - event.inner_ns);
    if (const std::optional<WaitState> wait = waits.Within(event.begin_ns, event.end_ns, true))
      block_.AddWaiting(wait->Length());
    return true;
  }

  void Flush() {
    if (block_.empty()) return;
    painted_ns_ = block_.end_ns();
    detail_.folded += block_.Flush(catalog_.functions()[block_.MainKey()], plane_, line_);
  }

 private:
  const RankTrace& rank_;
  const Catalog& catalog_;
  XPlaneWriter& plane_;
  XLineWriter& line_;
  Detail& detail_;
  FoldedBlock block_;
  int64_t painted_ns_ = kLongAgoNs;
};

void PaintCalls(const TimelineSource& source, uint32_t r, EventPainter& painter,
                const AnalysisPainter& analysis, XPlaneWriter& host, Detail& detail,
                RankRows& rows) {
  const RankTrace& rank = source.run.ranks[r];
  const Selection& selection = source.selection;
  for (uint32_t t = 0; t < rank.threads.size(); ++t) {
    XLineWriter& line = rows.OfCalls(rank.threads[t]);
    CallRow row(rank, source.context.catalog, host, line, detail);
    AnalysisPainter::Waits waits = analysis.WaitsOf(analysis.lanes().OfThread(r, t));
    int64_t last_ns = rank.scale.Time(rank.process.start.ticks);
    const auto steps =
        detail.fold_ns == 0 ? EventDecoder::Detail::kSteps : EventDecoder::Detail::kCalls;
    for (ThreadReader reader(rank, rank.threads[t], source.context, steps); reader.Next();) {
      const RunEvent& event = reader.event();
      if (reader.resumption() && last_ns < event.begin_ns &&
          selection.Overlaps(last_ns, event.begin_ns)) {
        row.Flush();
        painter.PaintGap(rank, last_ns, event.begin_ns, line);
      }
      last_ns = event.end_ns;
      const int64_t end_ns = event.kind == Event::Kind::kUnfinished ? source.end_ns : event.end_ns;
      if (selection.Overlaps(event.begin_ns, end_ns) && !row.Fold(event, waits))
        painter.Paint(event, rank.scale, {r, t, event.first_step}, waits, line);
    }
    row.Flush();
    line.Spill();
  }
}

}  // namespace

uint64_t PaintTimeline(const TimelineSource& source, const std::vector<uint32_t>& ranks,
                       Detail& detail, XSpaceWriter& space, std::vector<std::string>& warnings) {
  const Run& run = source.run;
  const Selection& selection = source.selection;
  Catalog& catalog = source.context.catalog;
  std::set<uint32_t> gpus;
  for (const uint32_t rank : ranks) {
    for (const auto& [ordinal, device] : run.ranks[rank].activities.devices) gpus.insert(device);
  }
  // Each plane has them all.
  const uint64_t max_steps =
      std::min(kMaxSteps, detail.RoomForExtras(detail.max_events) / (gpus.size() + 1) + 1);

  XPlaneWriter& host = space.AddPlane(0, kPlane);
  DevicePlanes devices(space, run);
  AnalysisPainter analysis(run, source.analysis, source.waits, selection,
                           source.profiles.empty() ? max_steps : 0, warnings);
  EventPainter calls(host, catalog, source.names, detail.fold_ns == 0 ? &source.flows : nullptr,
                     analysis, source.end_ns);
  ActivityPainter activities(host, devices, run, catalog, analysis, source.end_ns, detail);
  MemoryPainter memory(run, source.gpus, selection, MemoryPainter::PointsFor(ranks.size(), detail),
                       detail.fold_ns, source.names, space, host);
  ProfileCopier copier(space, host, devices, selection, warnings);
  for (const uint32_t r : ranks) {
    const RankTrace& rank = run.ranks[r];
    RankRows rows(space, rank, catalog);
    PaintCalls(source, r, calls, analysis, host, detail, rows);
    for (LaunchJoiner joiner(rank, source.context); joiner.Next();) {
      activities.Paint(joiner.activity(), r, selection, rows);
      memory.Paint(rank, joiner.activity());
    }
    memory.FinishRank(rank);
    activities.FinishRank(r, selection, rows);
    rows.Finish(host, devices);
    for (const ForeignProfile& profile : source.profiles) {
      if (profile.rank == r) copier.Copy(profile, rank);
    }
  }
  memory.Finish(ranks);
  analysis.PaintCriticalPath(space, host, detail.fold_ns);
  analysis.PaintSteps(space, host, false);
  for (XPlaneWriter* device : devices.OfRun()) analysis.PaintSteps(space, *device, true);
  devices.AddWarning(warnings);
  return devices.shown();
}

}  // namespace libprof
