#include "merge/timeline/rank_writer.h"

#include "merge/match/launches.h"
#include "merge/read/thread_reader.h"
#include "merge/timeline/activity_writer.h"
#include "merge/timeline/call_writer.h"
#include "merge/timeline/memory_writer.h"
#include "merge/timeline/profile_copier.h"
#include "merge/timeline/thread_writer.h"

namespace libprof {
namespace {

// Writes one thread's calls, and folds the short ones.
class CallRow {
 public:
  CallRow(const RankTrace& rank, const Catalog& catalog, TimelinePlane& plane, TimelineRow& row,
          Detail& detail)
      : rank_(rank), catalog_(catalog), plane_(plane), row_(row), detail_(detail) {}

  // False if it is to be written, as a long call is, and one with an end of a long wait's arrow.
  bool Fold(const Slice& slice, CallWriter::Extras& extras) {
    if (detail_.fold_ns == 0) return false;
    const Flow* flow = extras.FlowFrom(slice.position);
    const bool has_arrow =
        flow != nullptr && flow->position < slice.position + slice.operations.size();
    if (slice.kind == EventKind::kContinued && !has_arrow) return true;
    const bool is_long = has_arrow || slice.end_ns - slice.begin_ns >= detail_.fold_ns ||
                         slice.kind == EventKind::kUnfinished;
    if (is_long || slice.end_ns - block_.begin_ns() > detail_.fold_ns) Flush();
    // A call ends after those that were made from inside it.
    const int64_t begin_ns = std::clamp(written_ns_, slice.begin_ns, slice.end_ns);
    if (is_long) {
      written_ns_ = slice.end_ns;
      return false;
    }
    block_.Cover(begin_ns, slice.end_ns);
    for (const Polls& polls : slice.polls)
      Add(polls.shape->site, polls.calls, rank_.scale.Length(polls.ticks));
    if (slice.kind == EventKind::kCall) Add(slice.shape().site, 1, slice.OwnNs());
    if (const std::optional<Wait> wait = extras.waits.Within(slice.begin_ns, slice.end_ns, true))
      block_.AddWaiting(wait->Length());
    return true;
  }

  void Flush() {
    if (block_.empty()) return;
    written_ns_ = block_.end_ns();
    detail_.folded += block_.Flush(catalog_.functions()[block_.MainKey()], plane_, row_);
  }

  // The time of each function's folded calls, end to end.
  void WriteTotals(CallWriter& writer) const {
    if (totals_.empty()) return;
    TimelineRow row = plane_.NewRow(RowKind::kOpTotals);
    int64_t at_ns = 0;
    for (const auto& [site, ns] : totals_) {
      if (site == 0) continue;
      row.Add(writer.FoldedType(site), Picoseconds(at_ns), EndPs(0, ns), {});
      AddTime(at_ns, ns + 1);
    }
    plane_.AddRow(std::move(row), "folded calls", rank_.process.rank);
  }

 private:
  void Add(uint32_t site, uint64_t count, int64_t ns) {
    const uint32_t function = catalog_.site(site).function;
    block_.Add(function, count, ns);
    if (function >= totals_.size()) totals_.resize(function + 1);
    totals_[function].first = site;
    AddTime(totals_[function].second, ns);
  }

  const RankTrace& rank_;
  const Catalog& catalog_;
  TimelinePlane& plane_;
  TimelineRow& row_;
  Detail& detail_;
  FoldedBlock block_;
  std::vector<std::pair<uint32_t, int64_t>>
      totals_;  // By function: one of its sites, and its time.
  int64_t written_ns_ = kLongAgoNs;
};

// Those that reach into the window. Where chunks are missing it takes all, to find the gaps.
ChunkRange ChunksToShow(const TimelineSource& source, const RankTrace& rank,
                        const ThreadTrace& thread, uint32_t track) {
  if (rank.has_gaps || source.results.summary.lost_events != 0) return {};
  const int64_t reach_back_ns = source.results.summary.analysis.tracks[track].reach_back_ns;
  return ChunkRange::Between(rank, thread, source.selection.begin_ns,
                             std::min(source.selection.end_ns, source.end_ns) + reach_back_ns);
}

void WriteThread(const TimelineSource& source, uint32_t track, CallWriter& writer,
                 const AnalysisWriter& analysis, TimelinePart& part, Detail& detail,
                 RankRows& rows) {
  const Run& run = source.job.run;
  const RankTrace& rank = run.ranks[run.tracks[track].rank];
  const ThreadTrace& thread = rank.threads[run.tracks[track].thread.value_or(0)];
  const Selection& selection = source.selection;
  TimelineRow& row = rows.OfCalls(thread);
  CallRow folder(rank, run.catalog, part.host(), row, detail);
  CallWriter::Extras extras{analysis.WaitsOf(track), source.arrows.FlowsOf(track).Forwards(),
                            detail.fold_ns};
  const ChunkRange chunks = ChunksToShow(source, rank, thread, track);
  const int64_t start_ns = rank.scale.Time(rank.process.start.ticks);
  ReadContext context(run.catalog, &source.job.executor.progress());
  const auto wanted = detail.fold_ns == 0 || extras.FlowFrom(0) != nullptr
                          ? ThreadReader::Detail::kOperations
                          : ThreadReader::Detail::kCalls;
  for (SliceReader reader(rank, thread, context, wanted, chunks); reader.Next();) {
    const Slice slice = reader.slice();
    if (const std::optional<Interval> gap = reader.GapBefore(start_ns);
        gap && selection.Overlaps(gap->begin_ns, gap->end_ns)) {
      folder.Flush();
      writer.WriteGap(rank, gap->begin_ns, gap->end_ns, row);
    }
    const int64_t end_ns = slice.kind == EventKind::kUnfinished ? source.end_ns : slice.end_ns;
    if (selection.Overlaps(slice.begin_ns, end_ns) && !folder.Fold(slice, extras))
      writer.Write(slice, rank.scale, extras, row);
  }
  folder.Flush();
  row.Close();
  if (part.format().has_pages()) folder.WriteTotals(writer);
}

MemoryWriter MemoryWriterFor(const TimelineSource& source, const FilePlan& plan,
                             const Detail& detail, TimelinePlane& host) {
  return {source.job.run,
          source.gpus,
          source.selection,
          MemoryWriter::PointsFor(plan.ranks.size(), detail),
          detail.fold_ns,
          source.names,
          host};
}

}  // namespace

void WriteRanks(const TimelineSource& source, const FilePlan& plan, uint32_t shard, Detail& detail,
                TimelinePart& part) {
  const Run& run = source.job.run;
  std::vector<uint32_t> ranks = source.job.sharding.ranks[shard];
  std::erase_if(ranks,
                [&](uint32_t rank) { return !std::ranges::binary_search(plan.ranks, rank); });
  if (ranks.empty()) return;
  TimelinePlane& host = part.host();
  DevicePlanes devices(part, run);
  AnalysisWriter analysis(run, source.found, plan.steps);
  CallWriter calls(host, run.catalog, source.names, analysis, source.end_ns);
  ActivityWriter activities(host, devices, run, run.catalog, analysis, source.end_ns, detail);
  MemoryWriter memory = MemoryWriterFor(source, plan, detail, host);
  ReadContext context(run.catalog, &source.job.executor.progress());
  for (const uint32_t index : ranks) {
    const RankTrace& rank = run.ranks[index];
    part.SetOrder(index);
    RankRows rows(devices, rank, run.catalog);
    for (uint32_t thread = 0; thread < rank.threads.size(); ++thread)
      WriteThread(source, run.tracks.OfThread(index, thread), calls, analysis, part, detail, rows);
    ThreadWriter threads(rank, source.names, source.selection, detail, host, rows);
    for (LaunchJoiner joiner(rank, context); joiner.Next();) {
      threads.WriteOpenMp(joiner.activity());
      activities.Write(joiner.activity(), index, source.selection, rows);
      memory.Write(rank, joiner.activity());
    }
    threads.WriteSamples(context, source.end_ns);
    memory.FinishRank(rank);
    activities.FinishRank(index, source.selection, rows);
    rows.Finish();
  }
  detail.arrows += calls.arrows();
  part.SetOrder(WrittenRow::kLast);
  for (const auto& [device, plane] : devices.made())
    analysis.WriteSteps(*plane, RowKind::kDeviceSteps);
}

void WriteRest(const TimelineSource& source, const FilePlan& plan, Detail& detail,
               TimelinePart& part, std::vector<std::string>& warnings) {
  const Run& run = source.job.run;
  MemoryWriterFor(source, plan, detail, part.host()).WriteGpus(plan.ranks);
  const AnalysisWriter analysis(run, source.found, plan.steps);
  if (source.results.summary.analysis.tracks.CountUsed() > 1)
    analysis.WriteCriticalPath(source.results.sequences, source.selection, part.host(),
                               detail.fold_ns);
  analysis.WriteSteps(part.host(), RowKind::kSlices);
  part.host().SetBreakdown(source.breakdown);

  ProfileCopier copier(part, source.selection, warnings);
  part.SetCopying(true);
  for (const uint32_t rank : plan.ranks) {
    part.SetOrder(rank);
    for (const ForeignProfile& profile : source.profiles) {
      if (profile.rank == rank) copier.Copy(profile, run.ranks[rank]);
    }
  }
}

}  // namespace libprof
