#include "merge/analyse/steps/steps.h"

#include "merge/analyse/steps/step_ranges.h"

namespace libprof {
namespace {

constexpr size_t kMaxOutliers = 20;
constexpr uint64_t kMaxSeries = 1000;
constexpr size_t kMaxSampled = size_t{1} << 16;

// The one with the middle number of calls, since rank 0 often does something else.
std::optional<uint32_t> Typical(const Tracks& tracks, std::vector<uint32_t> candidates) {
  if (candidates.empty()) return std::nullopt;
  const auto calls = [&](uint32_t track) { return tracks[track].calls; };
  std::ranges::stable_sort(candidates, {}, calls);
  return *std::ranges::find(candidates, calls(candidates[candidates.size() / 2]), calls);
}

// From a sample, if there are many. Its stride is odd, so that it does not fall in with the
// program's.
std::pair<int64_t, int64_t> MedianAndDeviation(const ScratchList<StepSpan>& spans) {
  const uint64_t stride = spans.size() / kMaxSampled | 1;
  std::vector<int64_t> times_ns;
  uint64_t step = 0;
  for (const StepSpan& span : spans.Forwards()) {
    if (step++ % stride == 0) times_ns.push_back(span.Length());
  }
  const int64_t median_ns = Median(times_ns);
  for (int64_t& ns : times_ns) ns = std::abs(ns - median_ns);
  return {median_ns, Median(times_ns)};
}

ScratchList<StepSpan> WithoutFirst(const ScratchList<StepSpan>& spans) {
  ScratchList<StepSpan> rest;
  bool is_first = true;
  for (const StepSpan& span : spans.Forwards()) {
    if (!std::exchange(is_first, false)) rest.Add(span);
  }
  return rest;
}

Steps Describe(const ScratchList<StepSpan>& spans) {
  Steps steps;
  const auto [median_ns, deviation_ns] = MedianAndDeviation(spans);
  steps.median_ns = median_ns;
  steps.slow_ns = median_ns + std::max(median_ns / 2, 6 * deviation_ns);
  const uint64_t per_entry = (spans.size() + kMaxSeries - 1) / kMaxSeries;
  for (const StepSpan& span : spans.Forwards()) {
    const int64_t ns = span.Length();
    const uint64_t step = steps.times.count + 1;
    if (step == 1) steps.first_ns = ns;
    if ((step - 1) % per_entry == 0) {
      steps.series.emplace_back();
      steps.series_spans.push_back({span.begin_ns});
    }
    steps.series_spans.back().end_ns = span.end_ns;
    steps.series.back().Add(ns, step);
    steps.times.Add(ns, step);
    if (ns <= steps.slow_ns) continue;
    if (steps.warm_up + 1 == step) {
      ++steps.warm_up;
      steps.warm_up_extra_ns += ns - median_ns;
      continue;
    }
    ++steps.outlier_count;
    steps.outlier_extra_ns += ns - median_ns;
    std::vector<Steps::Outlier>& longest = steps.outliers;
    longest.insert(std::ranges::upper_bound(longest, ns, std::greater(), &Steps::Outlier::time_ns),
                   {step, ns});
    if (longest.size() > kMaxOutliers) longest.pop_back();
  }
  return steps;
}

// Rounds too short to hold any work may be those of a loop inside the real steps, which the
// pattern's sample was too short to see. Their outliers are then the time between its runs.
double CoveredNs(const Steps& steps) {
  constexpr int64_t kLeastWorkNs = 10'000;
  const int64_t between_ns = steps.median_ns < kLeastWorkNs ? steps.outlier_extra_ns : 0;
  return steps.times.mean_ns * static_cast<double>(steps.times.count) -
         static_cast<double>(between_ns);
}

template <typename Translate>
StepPattern WithSymbols(StepPattern pattern, Translate translate) {
  for (std::set<uint32_t>* symbols : {&pattern.constant, &pattern.common}) {
    std::set<uint32_t> translated;
    for (const uint32_t symbol : *symbols) translated.insert(translate(symbol));
    *symbols = std::move(translated);
  }
  return pattern;
}

}  // namespace

StepFinder::StepFinder(const Job& job, const Dependencies& found, std::optional<uint32_t> range)
    : job_(job), found_(found), range_(range), ranks_(job.run.ranks.size()) {
  const RepeatedRanges repeated = range ? RepeatedRanges() : FindRepeatedRanges(job, found);
  if (!range_) range_ = repeated.called_step;
  if (!range_) ChooseLoop();
  if (!range_ && !pattern_) range_ = repeated.longest;
  if (range_) ChooseRange();
}

const std::vector<uint32_t>& StepFinder::SymbolsOf(uint32_t track) const {
  const RankTrace& rank = job_.run.ranks[found_.tracks[track].rank];
  return found_.tracks[track].is_stream ? rank.work_names : rank.sites;
}

void StepFinder::ChooseRange() {
  for (uint32_t track = 0; track < found_.tracks.size() && !track_; ++track) {
    const uint32_t rank = found_.tracks[track].rank;
    if (found_.tracks.Main(rank) == track && found_.scope.Shows(rank) &&
        std::ranges::binary_search(job_.run.ranks[rank].range_names, range_))
      track_ = track;
  }
}

void StepFinder::ChooseLoop() {
  const Tracks& tracks = found_.tracks;
  std::vector<uint32_t> threads;
  std::vector<uint32_t> streams;
  for (uint32_t rank = 0; rank < job_.run.ranks.size(); ++rank) {
    if (!found_.scope.Shows(rank)) continue;
    if (const auto main = tracks.Main(rank); main && tracks[*main].thread) threads.push_back(*main);
    std::optional<uint32_t> busiest;
    for (const uint32_t track : tracks.OfRank(rank)) {
      if (tracks[track].is_stream && (!busiest || tracks[track].calls > tracks[*busiest].calls)) {
        busiest = track;
      }
    }
    if (busiest) streams.push_back(*busiest);
  }
  for (const std::optional<uint32_t> track : {Typical(tracks, threads), Typical(tracks, streams)}) {
    if (!track || pattern_) continue;
    pattern_ = job_.executor.From(job_.sharding.ProcessOfTrack(*track),
                                  [&] { return FindStepPattern(job_.run, found_, *track); });
    if (!pattern_) continue;
    track_ = track;
    pattern_ = WithSymbols(*pattern_, [&](uint32_t symbol) { return SymbolsOf(*track)[symbol]; });
  }
}

// It must lie wholly in the window, and mostly in the region. A pause may lie inside it, but one
// that cuts off its start or its end leaves no whole step.
bool StepFinder::IsInScope(uint32_t rank, const StepSpan& step) const {
  const Scope& scope = found_.scope;
  if (step.paused_ns != 0) {
    const Intervals& own = scope.pauses().by_rank[rank];
    if (own.Has(step.begin_ns) || own.Has(step.end_ns) ||
        (!own.Touches(step.begin_ns, step.end_ns) && step.paused_ns > step.Length()))
      return false;
  }
  return scope.common().Overlap(step.begin_ns, step.end_ns) == step.Length() &&
         2 * scope.Analysed(rank).Overlap(step.begin_ns, step.end_ns) >= step.Length();
}

std::unique_ptr<TrackObserver> StepFinder::CutterOf(uint32_t track) {
  if (!track_) return nullptr;
  const uint32_t rank = found_.tracks[track].rank;
  if (track != (found_.tracks[*track_].is_stream ? track_ : found_.tracks.Main(rank)))
    return nullptr;
  StepSink sink = [this, rank, &own = ranks_[rank],
                   computes = found_.tracks[track].thread.has_value(),
                   stands_for_all = track == track_](StepSpan step) {
    step.paused_ns = found_.scope.pauses().of_any.Overlap(step.begin_ns, step.end_ns);
    if (!found_.scope.AnalysesAllTime() && !IsInScope(rank, step)) return;
    own.iterations.Add(step.Length());
    if (step.drops_first) own.iterations.DropFirst();
    if (computes) own.compute.Add(std::max<int64_t>(step.Length() - step.mpi_ns, 0));
    if (!stands_for_all) return;
    spans_.Add(step);
    if (step.drops_first && !std::exchange(has_dropped_first_, true)) spans_ = WithoutFirst(spans_);
  };
  if (!pattern_) return CutByRange(found_.ranges[rank], range_.value_or(0), std::move(sink));
  // One that the rank lacks gets a number that none of its slices has.
  const std::vector<uint32_t>& symbols = SymbolsOf(track);
  const auto index_of = [&](uint32_t id) {
    return std::ranges::binary_search(symbols, id) ? RankTrace::IndexIn(symbols, id) : ~id;
  };
  return CutByPattern(WithSymbols(*pattern_, index_of), std::move(sink));
}

Steps StepFinder::Finish(int64_t traced_ns, Sequences& sequences) {
  Executor& executor = job_.executor;
  sequences.steps = executor.From(track_ ? job_.sharding.ProcessOfTrack(*track_) : 0,
                                  [&] { return std::move(spans_); });
  Steps steps = Describe(sequences.steps);
  steps.rank = rank();
  if (range_) steps.range = job_.run.catalog.text(*range_);
  // A rank with another role may have some of the calls, and so rounds that are no steps.
  const uint64_t least = std::max<uint64_t>(range_ ? 0 : steps.times.count * 3 / 4, 1);
  job_.ReduceShards(
      [&](uint32_t shard) {
        std::pair<decltype(steps.compute), decltype(steps.iterations)> own;
        for (const uint32_t rank : job_.sharding.ranks[shard]) {
          if (ranks_[rank].compute.count >= least) own.first[rank] = ranks_[rank].compute;
          if (ranks_[rank].iterations.count() >= least) own.second[rank] = ranks_[rank].iterations;
        }
        return own;
      },
      [&](auto own) {
        steps.compute.merge(own.first);
        steps.iterations.merge(own.second);
      });
  if (range_ ||
      (steps.times.count >= 2 && CoveredNs(steps) >= 0.2 * static_cast<double>(traced_ns)))
    return steps;
  sequences.steps = {};
  return {.unavailable = {Diagnostic::Code::kNothingRepeats}};
}

}  // namespace libprof
