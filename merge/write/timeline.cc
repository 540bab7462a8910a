#include "merge/write/timeline.h"

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/words.h"
#include "merge/match/sweep.h"
#include "merge/write/event_painter.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// XProf's overview and op stats read only the plane of this name, so every rank is a line of it.
constexpr std::string_view kPlane = "/host:CPU";
constexpr std::string_view kHost = "ranks";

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

std::string LineName(const RankTrace& rank, const ThreadTrace& thread) {
  const std::string threads =
      rank.threads.size() > 1 ? fmt::format(" thread {}", thread.index) : "";
  const std::string spawned =
      rank.process.world != 0
          ? fmt::format(", spawned rank {}", rank.process.rank - rank.first_rank)
          : "";
  return fmt::format("rank {}{} ({}{})", rank.process.rank, threads, rank.process.host, spawned);
}

bool IsXprofCache(std::string_view name) {
  return name.ends_with("SSTABLE") || name.ends_with(".events.parquet") ||
         name.ends_with("cache_version.txt") || name == ".cached_tools.json" ||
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
  return log_directory / "plugins" / "profile" / run.id / (std::string(kHost) + ".xplane.pb");
}

Timeline WriteTimeline(const Run& run, const Selection& selection, const fs::path& path,
                       const std::function<void(double)>& on_progress) {
  if (std::ranges::none_of(
          run.ranks, [&](const RankTrace& rank) { return selection.HasRank(rank.process.rank); })) {
    throw Error(fmt::format("--ranks names no rank with a trace.\nThe run has ranks 0 to {}.",
                            run.world_size - 1));
  }
  const fs::path folder = fs::absolute(path).parent_path();
  std::error_code ignored;  // Creating the file reports it.
  fs::create_directories(folder, ignored);
  File file = File::CreateTemporary(folder);

  ReadContext context(run, 2, on_progress);
  Timeline timeline{.warnings = run.warnings};
  FlowTable flows(run, folder);
  ArrowFinder arrows(run, selection, flows, timeline);
  Sweep(run, context, arrows);
  timeline.warnings.insert(timeline.warnings.end(), context.warnings.begin(),
                           context.warnings.end());
  if (!selection.Overlaps(0, arrows.end_ns())) {
    throw Error(fmt::format("--window begins after the run has ended.\nIt lasted {}.",
                            Duration(arrows.end_ns())));
  }

  XSpaceWriter writer(file, kPlane);
  EventPainter painter(writer, context.catalog, flows, arrows.end_ns());
  for (uint32_t r = 0; r < run.ranks.size(); ++r) {
    const RankTrace& rank = run.ranks[r];
    if (!selection.HasRank(rank.process.rank)) continue;
    ++timeline.ranks;
    for (uint32_t t = 0; t < rank.threads.size(); ++t) {
      writer.BeginLine(LineName(rank, rank.threads[t]));
      for (ThreadReader reader(rank, rank.threads[t], context); reader.Next();) {
        const RunEvent& event = reader.event();
        const int64_t end_ns =
            event.kind == Event::Kind::kUnfinished ? arrows.end_ns() : event.end_ns;
        if (selection.Overlaps(event.begin_ns, end_ns)) {
          painter.Paint(event, rank.scale, {r, t, event.first_step});
        }
      }
    }
  }
  writer.Finish(kHost, timeline.warnings);
  timeline.events = writer.events();

  RemoveCaches(folder);
  file.Publish(path);
  return timeline;
}

}  // namespace libprof
