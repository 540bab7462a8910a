#include "merge/analyse/scope.h"

#include "merge/analyse/tally.h"
#include "merge/base/numbers.h"
#include "merge/read/activity_reader.h"

namespace libprof {
namespace {

// Samples and ranges are no end of a wait.
bool DroppedEdges(const RankTrace& rank) {
  return rank.dropped &&
         (rank.dropped->calls != 0 || rank.threads.empty() || rank.activities.TracesGpu());
}

}  // namespace

std::vector<Intervals> TimesInRange(const Job& job, uint32_t name) {
  std::vector<Intervals> times(job.run.ranks.size());
  job.ReduceShards(
      [&](uint32_t shard) {
        std::map<uint32_t, Intervals> own;
        for (const uint32_t rank : job.sharding.ranks[shard]) {
          const ScratchList<NamedSpan> ranges = ReadRanges(job.run.ranks[rank], job.run.catalog);
          for (const NamedSpan& range : ranges.Forwards()) {
            if (range.id == name) own[rank].Add({range.begin_ns, range.end_ns});
          }
        }
        return own;
      },
      [&](const std::map<uint32_t, Intervals>& own) {
        for (const auto& [rank, intervals] : own) times[rank] = intervals;
      });
  job.executor.Share(times);
  return times;
}

Scope::Scope(const Run& run, const Selection& selection, std::vector<Intervals> region,
             int64_t set_up_end_ns, Pauses pauses)
    : is_users_part_(selection.HasWindow() || !region.empty()),
      narrows_time_(is_users_part_ || !pauses.of_any.all().empty()),
      has_region_(!region.empty()),
      set_up_end_ns_(set_up_end_ns),
      pauses_(std::move(pauses)),
      unpaused_(pauses_.of_any.Complement()),
      by_rank_(std::move(region)) {
  Track gap;
  for (const RankTrace& rank : run.ranks) {
    const bool is_left_out = !pauses_.empty() && pauses_.is_left_out[is_shown_.size()];
    is_shown_.push_back(selection.HasRank(rank.process.rank) && !is_left_out);
    if (DroppedEdges(rank))
      gap.Cover(rank.scale.Time(rank.dropped->begin_ticks),
                rank.scale.Time(rank.dropped->end_ticks));
  }
  has_dropped_ = !gap.IsEmpty();
  Intervals kept({kLongAgoNs, gap.begin_ns});
  if (has_dropped_) kept.Add({gap.end_ns, kNeverNs});
  common_ = kept.Within(unpaused_).Within(
      Intervals({std::max(selection.begin_ns, set_up_end_ns), selection.end_ns}));
  for (Intervals& own : by_rank_) own = own.Within(common_);
}

int64_t Scope::NarrowedPartOf(int64_t ns, uint32_t rank, int64_t begin_ns, int64_t end_ns) const {
  const int64_t overlap_ns = Counted(rank).Overlap(begin_ns, end_ns);
  return overlap_ns == end_ns - begin_ns ? ns : Scaled(ns, Ratio(overlap_ns, end_ns - begin_ns));
}

}  // namespace libprof
