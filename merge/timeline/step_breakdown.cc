#include "merge/timeline/step_breakdown.h"

#include <numeric>

#include "merge/base/formatter.h"
#include "merge/read/activity_reader.h"
#include "merge/read/thread_reader.h"
#include "merge/timeline/rank_writer.h"
#include "proto/training.h"

namespace libprof {
namespace {

using BreakdownPart = StepBreakdown::Part;

struct PartSpan {
  int64_t begin_ns = kNeverNs;  // That is for none.
  int64_t end_ns = kNeverNs;
  BreakdownPart part = BreakdownPart::kUntraced;
};

// Adds one rank's time to the steps. Spans may overlap, and come in the order that they began.
//
// For each part it follows the union of the spans of that part and of all before it. What a span
// adds to one such union is that part's, and is taken from the next, which had it until then.
class PartTally {
 public:
  PartTally(std::vector<StepBreakdown>& steps, BreakdownPart rest) : steps_(steps), rest_(rest) {
    for (StepBreakdown& step : steps_) step.ranks_ns.at(rest_) += step.end_ns - step.begin_ns;
  }

  void Add(const PartSpan& span) {
    for (size_t part = span.part; part < unions_.size(); ++part) {
      Union& own = unions_.at(part);
      if (span.end_ns <= own.end_ns) return;
      const int64_t begin_ns = std::max(span.begin_ns, std::exchange(own.end_ns, span.end_ns));
      const size_t next = part + 1 < unions_.size() ? part + 1 : size_t{rest_};
      for (; own.step < steps_.size() && steps_[own.step].begin_ns < span.end_ns; ++own.step) {
        StepBreakdown& step = steps_[own.step];
        const int64_t ns = std::min(span.end_ns, step.end_ns) - std::max(begin_ns, step.begin_ns);
        if (ns > 0) {
          step.ranks_ns.at(part) += ns;
          step.ranks_ns.at(next) -= ns;
        }
        if (step.end_ns > span.end_ns) break;
      }
    }
  }

 private:
  struct Union {
    int64_t end_ns = kLongAgoNs;
    size_t step = 0;  // The first that ends after it.
  };

  std::vector<StepBreakdown>& steps_;
  const BreakdownPart rest_;
  std::array<Union, BreakdownPart::kHost> unions_;
};

// A thread's calls, and the times whose calls are not in the trace.
class CallSpans {
 public:
  CallSpans(const TimelineSource& source, uint32_t track, const Interval& time,
            ReadContext& context)
      : rank_(source.job.run.ranks[source.job.run.tracks[track].rank]),
        run_end_ns_(source.end_ns),
        has_exact_gaps_(source.job.run.HasOnlyPauses(rank_)),
        lacks_tail_(rank_.ends_paused || rank_.tail_unknown) {
    const Track& own = source.results.summary.analysis.tracks[track];
    if (!own.thread) return;
    const ThreadTrace& thread = rank_.threads[*own.thread];
    const bool is_whole =
        !rank_.has_gaps && !lacks_tail_ && source.results.summary.lost_events == 0;
    reader_.emplace(rank_, thread, context, ThreadReader::Detail::kCalls,
                    is_whole ? ChunkRange::Between(rank_, thread, time.begin_ns,
                                                   time.end_ns + own.reach_back_ns)
                             : ChunkRange());
  }

  PartSpan Next() {
    if (after_gap_) return *std::exchange(after_gap_, std::nullopt);
    if (!reader_ || !reader_->Next()) {
      reader_.reset();
      return std::exchange(lacks_tail_, false) ? PartSpan{last_ns_, kNeverNs} : PartSpan();
    }
    const Slice slice = reader_->slice();
    PartSpan call{slice.begin_ns, slice.polls.empty() ? slice.end_ns : slice.begin_ns,
                  BreakdownPart::kCommunication};
    for (const Polls& polls : slice.polls)
      call.end_ns = std::min(call.end_ns + rank_.scale.Length(polls.ticks), slice.end_ns);
    if (slice.kind == EventKind::kUnfinished) call.end_ns = run_end_ns_;
    last_ns_ = slice.end_ns;
    const std::optional<Interval> gap = reader_->GapBefore(kLongAgoNs);
    if (!gap || has_exact_gaps_) return call;
    after_gap_ = call;
    return {gap->begin_ns, gap->end_ns};
  }

 private:
  const RankTrace& rank_;
  const int64_t run_end_ns_;
  const bool has_exact_gaps_;  // They are then among the activities.
  bool lacks_tail_;
  std::optional<SliceReader> reader_;
  std::optional<PartSpan> after_gap_;
  int64_t last_ns_ = kLongAgoNs;
};

// A rank's work on GPUs, its data loading and its pauses.
class ActivitySpans {
 public:
  ActivitySpans(const Run& run, const RankTrace& rank, ReadContext& context)
      : catalog_(run.catalog),
        loading_(run.FindRange(rank, NameOf(Phase::kDataLoading))),
        pause_(run.FindRange(rank, kPauseRange)) {
    if (loading_ || pause_ || !rank.activities.devices.empty()) reader_.emplace(rank, context);
  }

  PartSpan Next() {
    for (RunActivity activity; reader_ && reader_->Next(activity);) {
      if (const std::optional<BreakdownPart> part = PartOf(activity))
        return {activity.begin_ns, activity.end_ns, *part};
    }
    return {};
  }

 private:
  std::optional<BreakdownPart> PartOf(const RunActivity& activity) {
    using enum StepBreakdown::Part;
    constexpr auto kByDirection =
        std::to_array({kOtherCopies, kInput, kOutput, kOtherCopies, kOtherCopies, kOtherCopies});
    const ActivityKind kind = activity.shape.kind;
    if (kind == ActivityKind::kRange && activity.name == loading_) return kInput;
    if (kind == ActivityKind::kGap || (kind == ActivityKind::kRange && activity.name == pause_))
      return kUntraced;
    if (kind == ActivityKind::kCopy) return kByDirection.at(activity.shape.variant);
    if (!activity.IsWork()) return std::nullopt;
    if (kind != ActivityKind::kKernel) return kKernels;
    if (catalog_.CudaInfoOf(activity.name).Communicates()) return kCommunication;
    const auto [entry, added] = is_half_.try_emplace(activity.name);
    if (added) {
      // Only its name tells.
      const std::string& name = catalog_.text(activity.name);
      entry->second = std::ranges::any_of(
          std::array{"half", "Half", "f16", "fp16", "loat16"},
          [&](const char* word) { return name.find(word) != std::string::npos; });
    }
    return entry->second ? kHalfKernels : kKernels;
  }

  const Catalog& catalog_;
  const std::optional<uint32_t> loading_;
  const std::optional<uint32_t> pause_;
  std::optional<ActivityReader> reader_;
  std::unordered_map<uint32_t, bool> is_half_;
};

// A loop of polls that waits does so between its calls too. Waits are sure to be known only in the
// window.
PartSpan NextWaiting(ScratchList<Wait>::Reader& waits, const Selection& selection) {
  for (; waits.Peek() != nullptr; waits.Pop()) {
    const Wait wait = *waits.Peek();
    if (!IsBetweenRanks(wait.kind) || !selection.Overlaps(wait.begin_ns, wait.until_ns)) continue;
    waits.Pop();
    return {std::max(wait.begin_ns, selection.begin_ns), std::min(wait.until_ns, selection.end_ns),
            BreakdownPart::kCommunication};
  }
  return {};
}

void AddRankToSteps(const TimelineSource& source, uint32_t index,
                    std::vector<StepBreakdown>& steps) {
  const Run& run = source.job.run;
  const RankTrace& rank = run.ranks[index];
  const std::optional<uint32_t> main = source.results.summary.analysis.tracks.Main(index);
  if (!main || rank.child_of || !source.selection.HasRank(rank.process.rank)) return;
  const Interval time{steps.front().begin_ns, steps.back().end_ns};
  ReadContext context(run.catalog);
  CallSpans calls(source, *main, time, context);
  ActivitySpans activities(run, rank, context);
  ScratchList<Wait>::Reader waits = source.found.by_track[*main].waits.Forwards();
  PartTally tally(steps,
                  rank.activities.devices.empty() ? BreakdownPart::kHost : BreakdownPart::kIdle);
  tally.Add({kLongAgoNs, rank.scale.Time(rank.process.start.ticks)});
  uint64_t last_ticks = std::max(rank.end_ticks, rank.heartbeat ? rank.heartbeat->ticks : 0);
  if (!rank.activities.devices.empty() && rank.activities.gpu &&
      rank.activities.gpu->gap_monotonic_ns != 0)
    last_ticks = rank.GapTicks();

  std::array next{calls.Next(), activities.Next(), NextWaiting(waits, source.selection),
                  PartSpan{rank.scale.Time(last_ticks), kNeverNs}};
  for (;;) {
    const auto first = std::ranges::min_element(next, {}, &PartSpan::begin_ns) - next.begin();
    PartSpan& span = next.at(first);
    if (span.begin_ns >= time.end_ns) return;
    tally.Add(span);
    span = first == 0   ? calls.Next()
           : first == 1 ? activities.Next()
           : first == 2 ? NextWaiting(waits, source.selection)
                        : PartSpan();
  }
}

void AddBreakdowns(const std::vector<StepBreakdown>& more, std::vector<StepBreakdown>& steps) {
  for (size_t at = 0; at < more.size(); ++at) {
    std::ranges::transform(steps[at].ranks_ns, more[at].ranks_ns, steps[at].ranks_ns.begin(),
                           std::plus());
  }
}

}  // namespace

double StepBreakdown::ShareOf(Part part) const {
  return Ratio(ranks_ns.at(part), std::accumulate(ranks_ns.begin() + BreakdownPart::kUntraced + 1,
                                                  ranks_ns.end(), int64_t{0}));
}

std::vector<StepBreakdown> BreakDownSteps(const TimelineSource& source,
                                          const std::vector<NumberedStep>& steps) {
  std::vector<StepBreakdown> blank;
  blank.reserve(steps.size());
  for (const NumberedStep& step : steps)
    blank.push_back({step.number, step.begin_ns, step.end_ns, step.Length()});
  if (blank.empty()) return blank;
  const Job& job = source.job;
  std::vector<StepBreakdown> own = blank;
  job.executor.ReduceHere(
      job.sharding.shards,
      [&](uint32_t shard) {
        std::vector<StepBreakdown> of_shard = blank;
        for (const uint32_t rank : job.sharding.ranks[shard])
          AddRankToSteps(source, rank, of_shard);
        return of_shard;
      },
      [&](const std::vector<StepBreakdown>& of_shard) { AddBreakdowns(of_shard, own); });
  std::vector<StepBreakdown> all = blank;
  for (std::string& bytes : job.executor.AllGather(Pack(own)))
    AddBreakdowns(Unpack<std::vector<StepBreakdown>>(std::move(bytes)), all);
  return all;
}

}  // namespace libprof
