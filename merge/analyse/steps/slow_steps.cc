#include "merge/analyse/steps/slow_steps.h"

#include "merge/base/numbers.h"

namespace libprof {
namespace {

struct SlowStep : StepSpan {
  uint64_t number = 0;
};

// The first of them, which stand for all.
struct SlowSteps {
  static constexpr size_t kMost = 4096;

  std::vector<SlowStep> steps;
  Interval time;  // Of all steps up to the last of those.
  uint64_t count = 0;
  int64_t usual_mpi_ns = 0;  // The mean of the others.
};
LIBPROF_PACK(SlowSteps, steps, time, count, usual_mpi_ns)

SlowSteps ListSlowSteps(const Sequences& sequences, const Steps& steps) {
  SlowSteps slow;
  Spread usual;
  for (const StepSpan& span : sequences.steps.Forwards()) {
    if (slow.count++ == 0) slow.time.begin_ns = span.begin_ns;
    slow.time.end_ns = span.end_ns;
    if (span.Length() <= steps.slow_ns) usual.Add(span.mpi_ns);
    if (span.Length() > steps.slow_ns) slow.steps.push_back({span, slow.count});
    if (slow.steps.size() == SlowSteps::kMost) break;
  }
  slow.usual_mpi_ns = usual.Mean();
  return slow;
}

// The shortest at which most steps are slow, if those have most of the extra time. 0 for none.
uint64_t PeriodOf(const SlowSteps& slow, const Steps& steps) {
  constexpr uint64_t kMaxPeriod = 2000;
  for (uint64_t period = 2; period <= std::min(slow.count / 3, kMaxPeriod); ++period) {
    std::vector<Tally> phases(period);
    int64_t all_ns = 0;
    for (const SlowStep& step : slow.steps) {
      if (step.number <= steps.warm_up) continue;
      phases[step.number % period].Add(step.Length() - steps.median_ns);
      AddTime(all_ns, step.Length() - steps.median_ns);
    }
    const Tally most = std::ranges::max(phases, {}, &Tally::time_ns);
    if (most.count >= 3 && 5 * (most.count + 1) >= 4 * (slow.count / period) &&
        most.time_ns >= all_ns / 2)
      return period;
  }
  return 0;
}

// By an index into the slow steps, or their count for any other step; by rank; and by stack.
using PathSamples = std::map<std::tuple<uint32_t, uint32_t, uint32_t>, int64_t>;

void AddTrack(const Dependencies& found, uint32_t track, const SlowSteps& slow, PathSamples& all) {
  auto path = found.by_track[track].path.Backwards();
  for (const TrackSample& sample : found.by_track[track].samples.Forwards()) {
    while (path.Peek() != nullptr && path.Peek()->end_ns < sample.at_ns) path.Pop();
    if (path.Peek() == nullptr || sample.at_ns > slow.time.end_ns) return;
    if (sample.role == ThreadRole::kWorker || sample.state == ThreadState::kPreempted ||
        sample.at_ns < std::max(path.Peek()->begin_ns, slow.time.begin_ns))
      continue;
    auto step = std::ranges::lower_bound(slow.steps, sample.at_ns, {}, &StepSpan::end_ns);
    if (step != slow.steps.end() && step->begin_ns > sample.at_ns) step = slow.steps.end();
    AddTime(all[{static_cast<uint32_t>(step - slow.steps.begin()), found.tracks[track].rank,
                 sample.stack}],
            sample.weight_ns);
  }
}

class StepExplainer {
 public:
  StepExplainer(const SlowSteps& slow, const PathSamples& sampled, const Samples& samples,
                const Steps& steps)
      : slow_(slow),
        steps_(steps),
        least_ns_(5 * samples.MeanWeightNs() / 2),
        by_step_(slow.steps.size() + 1) {
    for (const auto& [key, ns] : sampled) {
      const auto& [step, rank, stack] = key;
      const uint32_t chain = samples.ChainOf(stack);
      if (chain != Samples::kNoChain)
        AddTime(by_step_[step][samples.chains()[chain].front()][rank], ns);
    }
  }

  // Of the steps whose numbers are between those two.
  StepExtra Between(uint64_t first, uint64_t last) const {
    Functions functions;
    Tally extra;
    int64_t mpi_ns = 0;
    for (size_t at = 0; at < slow_.steps.size(); ++at) {
      const SlowStep& step = slow_.steps[at];
      if (step.number < first || step.number > last) continue;
      extra.Add(step.Length() - steps_.median_ns);
      mpi_ns += step.mpi_ns - slow_.usual_mpi_ns;
      for (const auto& [name, by_rank] : by_step_[at]) {
        for (const auto& [rank, ns] : by_rank) AddTime(functions[name][rank], ns);
      }
    }
    StepExtra found{.mpi_share = std::clamp(Ratio(mpi_ns, extra.time_ns), 0.0, 1.0)};
    const double usual =
        static_cast<double>(extra.count) /
        static_cast<double>(std::max<uint64_t>(slow_.count - slow_.steps.size(), 1));
    for (const auto& [name, by_rank] : functions) {
      const auto others = by_step_.back().find(name);
      const int64_t ns =
          Sum(by_rank) - (others != by_step_.back().end() ? Scaled(Sum(others->second), usual) : 0);
      // Less may be the samples' noise.
      if (ns < least_ns_ || Ratio(ns, extra.time_ns) < std::max(found.function_share, 1.0 / 3))
        continue;
      found.function = name;
      found.function_share = Ratio(ns, extra.time_ns);
      const auto& [rank, most_ns] =
          *std::ranges::max_element(by_rank, {}, [](const auto& any) { return any.second; });
      found.rank = Ratio(most_ns, Sum(by_rank)) > 0.8 ? std::optional(rank) : std::nullopt;
    }
    found.function_share = std::min(found.function_share, 1.0);
    return found;
  }

 private:
  using ByRank = std::map<uint32_t, int64_t>;
  using Functions = std::map<std::string_view, ByRank>;

  static int64_t Sum(const ByRank& by_rank) {
    int64_t all_ns = 0;
    for (const auto& [rank, ns] : by_rank) AddTime(all_ns, ns);
    return all_ns;
  }

  const SlowSteps& slow_;
  const Steps& steps_;
  const int64_t least_ns_;  // One or two samples name no function.
  std::vector<Functions> by_step_;
};

}  // namespace

void ExplainSlowSteps(const Job& job, const Dependencies& found, const Samples& samples,
                      const Sequences& sequences, Steps& steps) {
  const SlowSteps slow = job.executor.OnLeader([&] { return ListSlowSteps(sequences, steps); });
  if (slow.steps.empty()) return;
  PathSamples sampled;
  job.ReduceShards(
      [&](uint32_t shard) {
        PathSamples own;
        for (const uint32_t rank : job.sharding.ranks[shard]) {
          for (const uint32_t track : found.tracks.OfRank(rank)) AddTrack(found, track, slow, own);
        }
        return own;
      },
      [&](PathSamples own) { sampled.merge(own); });
  if (!job.executor.leads()) return;
  steps.period = PeriodOf(slow, steps);
  const StepExplainer explainer(slow, sampled, samples, steps);
  steps.of_warm_up = explainer.Between(1, steps.warm_up);
  steps.of_outliers = explainer.Between(steps.warm_up + 1, slow.count);
  for (Steps::Outlier& outlier : steps.outliers) {
    if (outlier.step <= slow.count) outlier.extra = explainer.Between(outlier.step, outlier.step);
  }
}

}  // namespace libprof
