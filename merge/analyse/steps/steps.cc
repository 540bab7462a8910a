#include "merge/analyse/steps/steps.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "merge/base/error.h"
#include "merge/base/words.h"

namespace libprof {
namespace {

constexpr size_t kMaxOutliers = 20;
constexpr uint64_t kMaxSeries = 1000;
constexpr size_t kMaxSampled = size_t{1} << 16;
constexpr size_t kMaxListedNames = 8;

// The one with the middle number of calls, since rank 0 often does something else.
std::optional<uint32_t> Typical(const Lanes& lanes, std::vector<uint32_t> candidates) {
  if (candidates.empty()) return std::nullopt;
  const auto calls = [&](uint32_t lane) { return lanes[lane].calls; };
  std::ranges::stable_sort(candidates, {}, calls);
  return *std::ranges::find(candidates, calls(candidates[candidates.size() / 2]), calls);
}

// From a sample, if there are many. Its stride is odd, so that it does not fall in with the
// program's.
std::pair<int64_t, int64_t> MedianAndDeviation(const ScratchLog<StepSpan>& log) {
  const uint64_t stride = log.Size(0) / kMaxSampled | 1;
  std::vector<int64_t> times_ns;
  uint64_t step = 0;
  for (const StepSpan& span : log.Forwards(0)) {
    if (step++ % stride == 0) times_ns.push_back(span.Length());
  }
  const int64_t median_ns = Median(times_ns);
  for (int64_t& ns : times_ns) ns = std::abs(ns - median_ns);
  return {median_ns, Median(times_ns)};
}

ScratchLog<StepSpan> WithoutFirst(const ScratchLog<StepSpan>& log) {
  ScratchLog<StepSpan> rest(1);
  bool is_first = true;
  for (const StepSpan& span : log.Forwards(0)) {
    if (!std::exchange(is_first, false)) rest.Add(0, span);
  }
  return rest;
}

}  // namespace

StepFinder::StepFinder(const Run& run, const Dependencies& found, ReadContext& context,
                       const std::string& range)
    : found_(found), steps_{.range = range} {
  if (range.empty()) {
    ChooseLoop(run, context);
  } else {
    ChooseRange(context.catalog);
  }
  if (lane_) steps_.rank = found.lanes[*lane_].rank;
}

void StepFinder::ChooseRange(const Catalog& catalog) {
  std::vector<std::string> names;
  for (const uint32_t name : found_.range_names) {
    if (catalog.text(name) == steps_.range) range_ = name;
    if (names.size() < kMaxListedNames) names.push_back(ShellWord(Shortened(catalog.text(name))));
  }
  if (range_ == 0) {
    throw Error(fmt::format(
        "--steps names no NVTX range of this run: {}.\n{}", ShellWord(steps_.range),
        names.empty() ? "It has none. Leave --steps out, and steps are found from the calls."
                      : fmt::format("It has {}{}.", fmt::join(names, ", "),
                                    names.size() < found_.range_names.size() ? " and more" : "")));
  }
  for (uint32_t lane = 0; lane < found_.lanes.size() && !lane_; ++lane) {
    const uint32_t rank = found_.lanes[lane].rank;
    if (found_.lanes.Main(rank) != lane) continue;
    ScratchLog<NamedSpan>::Reader ranges(found_.ranges, rank);
    while (ranges.Peek() != nullptr && ranges.Peek()->id != range_) ranges.Pop();
    if (ranges.Peek() != nullptr) lane_ = lane;
  }
}

void StepFinder::ChooseLoop(const Run& run, ReadContext& context) {
  const Lanes& lanes = found_.lanes;
  std::vector<uint32_t> threads;
  std::vector<uint32_t> streams;
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    if (const auto main = lanes.Main(rank); main && lanes[*main].thread) threads.push_back(*main);
    std::optional<uint32_t> busiest;
    for (const uint32_t lane : lanes.OfRank(rank)) {
      if (lanes[lane].is_stream && (!busiest || lanes[lane].calls > lanes[*busiest].calls)) {
        busiest = lane;
      }
    }
    if (busiest) streams.push_back(*busiest);
  }
  for (const std::optional<uint32_t> lane : {Typical(lanes, threads), Typical(lanes, streams)}) {
    if (!lane || pattern_) continue;
    pattern_ = FindStepPattern(run, found_, *lane, context);
    if (pattern_) lane_ = lane;
  }
}

std::unique_ptr<StepCutter> StepFinder::CutterOf(uint32_t lane) {
  if (!lane_) return nullptr;
  const uint32_t rank = found_.lanes[lane].rank;
  const bool on_gpu = found_.lanes[*lane_].is_stream;
  if (lane != (on_gpu ? lane_ : found_.lanes.Main(rank))) return nullptr;
  Spread* compute = found_.lanes[lane].thread ? &steps_.compute[rank] : nullptr;
  StepCutter::Sink sink = [this, compute, &laps = steps_.laps[rank],
                           stands_for_all = lane == lane_](const StepSpan& step) {
    laps.Add(step.Length());
    if (step.voids_first) laps.VoidFirst();
    if (compute != nullptr) compute->Add(step.Length() - step.mpi_ns);
    if (!stands_for_all) return;
    steps_.log.Add(0, step);
    if (step.voids_first && !std::exchange(voided_, true)) steps_.log = WithoutFirst(steps_.log);
  };
  return pattern_ ? StepCutter::ByPattern(*pattern_, std::move(sink))
                  : StepCutter::ByRange(found_.ranges, rank, range_, std::move(sink));
}

Steps StepFinder::Finish(int64_t traced_ns) {
  Describe();
  const double covered_ns = steps_.times.mean_ns * static_cast<double>(steps_.times.count);
  if (range_ == 0 &&
      (steps_.times.count < 2 || covered_ns < 0.2 * static_cast<double>(traced_ns))) {
    return {.unavailable =
                "nothing repeats through most of the run. Mark each step with an NVTX range, and "
                "name it with --steps"};
  }
  // A rank with another role may have some of the calls, and so rounds that are no steps.
  const uint64_t least = std::max<uint64_t>(range_ == 0 ? steps_.times.count * 3 / 4 : 0, 1);
  std::erase_if(steps_.compute, [&](const auto& entry) { return entry.second.count < least; });
  std::erase_if(steps_.laps, [&](const auto& entry) { return entry.second.count() < least; });
  return std::move(steps_);
}

void StepFinder::Describe() {
  const auto [median_ns, deviation_ns] = MedianAndDeviation(steps_.log);
  steps_.median_ns = median_ns;
  const int64_t slow_ns = median_ns + std::max(median_ns / 2, 6 * deviation_ns);
  const uint64_t per_entry = (steps_.log.Size(0) + kMaxSeries - 1) / kMaxSeries;
  for (const StepSpan& span : steps_.log.Forwards(0)) {
    const int64_t ns = span.Length();
    const uint64_t step = steps_.times.count + 1;
    if (step == 1) steps_.first_ns = ns;
    if ((step - 1) % per_entry == 0) steps_.series.emplace_back();
    steps_.series.back().Add(ns, step);
    steps_.times.Add(ns, step);
    if (ns <= slow_ns) continue;
    if (steps_.warm_up + 1 == step) {
      ++steps_.warm_up;
      steps_.warm_up_extra_ns += ns - median_ns;
      continue;
    }
    ++steps_.outlier_count;
    steps_.outlier_extra_ns += ns - median_ns;
    std::vector<Steps::Outlier>& longest = steps_.outliers;
    longest.insert(std::ranges::upper_bound(longest, ns, std::greater(), &Steps::Outlier::time_ns),
                   {step, ns});
    if (longest.size() > kMaxOutliers) longest.pop_back();
  }
}

}  // namespace libprof
