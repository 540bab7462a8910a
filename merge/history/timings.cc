#include "merge/history/timings.h"

#include "merge/analyse/iteration_times.h"
#include "merge/base/formatter.h"
#include "merge/match/launches.h"
#include "proto/training.h"

namespace libprof {
namespace {

// Regions have the Catalog's texts for keys.
constexpr uint32_t kRunKey = ~uint32_t{0};
constexpr uint32_t kStepKey = kRunKey - 1;
constexpr size_t kMaxListed = 32;

Timing TimingOf(const IterationTimes& passes) {
  const Spread later = passes.Later();
  return {.count = passes.count(),
          .first_s = Seconds(passes.first_ns()),
          .min_s = Seconds(later.min_ns),
          .max_s = Seconds(later.max_ns),
          .mean_s = Seconds(later.mean_ns),
          .stddev_s = Seconds(later.Deviation()),
          .last_s = Seconds(passes.last_ns()),
          .total_s = Seconds(passes.total_ns())};
}

// The work that one rank launched in each of a region's times. Work runs after its launch, so the
// latest of them are held open.
class LaunchedTime {
 public:
  explicit LaunchedTime(const std::set<uint32_t>& devices) {
    for (const uint32_t device : devices) passes_[device];
  }

  // In the order that they began.
  void Open(int64_t begin_ns, int64_t end_ns) {
    if (open_.size() == kMaxOpen) CloseOldest();
    open_.push_back({begin_ns, end_ns});
  }

  void Credit(int64_t launch_ns, uint32_t device, int64_t ns) {
    const auto after = std::ranges::upper_bound(open_, launch_ns, {}, &TimedPass::begin_ns);
    if (after != open_.begin() && launch_ns <= after[-1].end_ns)
      AddTime(after[-1].by_device[device], ns);
  }

  const std::map<uint32_t, IterationTimes>& Finish() {
    while (!open_.empty()) CloseOldest();
    return passes_;
  }

 private:
  static constexpr size_t kMaxOpen = 4096;

  struct TimedPass {
    int64_t begin_ns = 0;
    int64_t end_ns = 0;
    std::map<uint32_t, int64_t> by_device;
  };

  void CloseOldest() {
    for (auto& [device, passes] : passes_) passes.Add(open_.front().by_device[device]);
    open_.pop_front();
  }

  std::deque<TimedPass> open_;
  std::map<uint32_t, IterationTimes> passes_;
};

Timing Pooled(const std::vector<RankTiming>& ranks) {
  Timing all{.min_s = ranks.front().timing.min_s};
  const auto weight = [](const Timing& own) {
    return static_cast<double>(std::max<uint64_t>(own.count - 1, 1));
  };
  double weights = 0;
  for (const auto& [rank, own] : ranks) {
    all = {.count = std::max(all.count, own.count),
           .first_s = std::max(all.first_s, own.first_s),
           .min_s = std::min(all.min_s, own.min_s),
           .max_s = std::max(all.max_s, own.max_s),
           .mean_s = all.mean_s + weight(own) * own.mean_s,
           .last_s = std::max(all.last_s, own.last_s),
           .total_s = std::max(all.total_s, own.total_s)};
    weights += weight(own);
  }
  all.mean_s /= weights;
  double squares = 0;
  for (const auto& [rank, own] : ranks)
    squares += weight(own) * (std::pow(own.stddev_s, 2) + std::pow(own.mean_s - all.mean_s, 2));
  all.stddev_s = std::sqrt(squares / weights);
  return all;
}

// Returns how many it left out.
template <typename Entry>
size_t KeepExtremes(std::vector<Entry>& entries) {
  if (entries.size() <= kMaxListed) return 0;
  const size_t before = entries.size();
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return entry.timing.mean_s; });
  entries.erase(entries.begin() + kMaxListed / 2, entries.end() - kMaxListed / 2);
  std::ranges::stable_sort(entries, {}, &Entry::rank);
  return before - kMaxListed;
}

void SumUp(Timed& timed) {
  timed.all = Pooled(timed.ranks);
  double means_s = 0;
  timed.slowest = timed.ranks.front();
  for (const RankTiming& own : timed.ranks) {
    means_s += own.timing.mean_s;
    if (own.timing.mean_s > timed.slowest.timing.mean_s) timed.slowest = own;
  }
  if (means_s > 0)
    timed.imbalance =
        timed.slowest.timing.mean_s * static_cast<double>(timed.ranks.size()) / means_s;
  timed.omitted = KeepExtremes(timed.ranks) + KeepExtremes(timed.devices);
}

class RegionTimer {
 public:
  RegionTimer(const Run& run, const Results& results, Executor& executor)
      : run_(run),
        analysis_(results.summary.analysis),
        steps_(results.sequences.steps),
        pause_(run.FindRange(kPauseRange)),
        ranges_(run.ranks.size()),
        context_(run.catalog, &executor.progress()) {
    Choose(kRunKey, Timed::kRun, "");
    Choose(kStepKey, Timed::kStep, "");
    const ListStore store(ranges_.size());
    executor.ForEach(executor.ForLeader(ranges_.size()), [&](uint32_t rank) {
      ranges_[rank] = ReadRanges(run.ranks[rank], run.catalog, store);
    });
    std::map<uint32_t, int64_t> totals_ns;
    for (const ScratchList<NamedSpan>& ranges : ranges_) {
      for (const NamedSpan& range : ranges.Forwards())
        AddTime(totals_ns[range.id], range.end_ns - range.begin_ns);
    }
    if (pause_) totals_ns.erase(*pause_);
    std::vector<std::pair<uint32_t, int64_t>> longest(totals_ns.begin(), totals_ns.end());
    std::ranges::stable_sort(longest, std::greater(), [](const auto& one) { return one.second; });
    longest.resize(std::min(longest.size(), kMaxTimedRegions));
    for (const auto& [name, ns] : longest) Choose(name, Timed::kRegion, run.catalog.text(name));
    for (const CriticalPath::Region& region : analysis_.critical_path.regions) {
      if (Timed* timed = Find(run.catalog.FindText(region.name)))
        timed->critical_s = Seconds(region.own_ns);
    }
  }

  void AddRank(uint32_t rank, std::optional<int64_t> run_ns) {
    std::map<uint32_t, IterationTimes> passes;
    if (run_ns) passes[kRunKey].Add(*run_ns);
    if (const auto own = analysis_.steps.iterations.find(rank);
        own != analysis_.steps.iterations.end())
      passes[kStepKey] = own->second;
    const Intervals pauses = PausesOf(rank);
    for (const NamedSpan& range : ranges_[rank].Forwards()) {
      if (Find(range.id) == nullptr) continue;
      passes[range.id].Add(range.end_ns - range.begin_ns -
                           pauses.Overlap(range.begin_ns, range.end_ns));
    }
    for (const auto& [key, own] : passes)
      Find(key)->ranks.push_back({run_.ranks[rank].process.rank, TimingOf(own)});
    if (!run_.ranks[rank].activities.devices.empty()) AddDevices(rank, passes);
  }

  std::vector<Timed> Finish() {
    std::erase_if(timings_, [](const Timed& timed) { return timed.ranks.empty(); });
    for (Timed& timed : timings_) SumUp(timed);
    return std::move(timings_);
  }

 private:
  void Choose(uint32_t key, std::string_view kind, const std::string& name) {
    places_[key] = timings_.size();
    timings_.push_back({std::string(kind), name});
  }

  Timed* Find(uint32_t key) {
    const auto place = places_.find(key);
    return place != places_.end() ? &timings_[place->second] : nullptr;
  }

  void AddDevices(uint32_t rank, const std::map<uint32_t, IterationTimes>& passes) {
    const RankTrace& trace = run_.ranks[rank];
    std::set<uint32_t> devices;
    for (const auto& [ordinal, device] : trace.activities.devices) devices.insert(device);
    std::map<uint32_t, LaunchedTime> launched;
    for (const auto& [key, own] : passes) launched.try_emplace(key, devices);
    const auto open = [&](uint32_t key, int64_t begin_ns, int64_t end_ns) {
      if (const auto own = launched.find(key); own != launched.end())
        own->second.Open(begin_ns, end_ns);
    };
    open(kRunKey, kLongAgoNs, kNeverNs);
    auto ranges = ranges_[rank].Forwards();
    auto steps = steps_.Forwards();
    const auto open_until = [&](int64_t ns) {
      for (; ranges.Peek() != nullptr && ranges.Peek()->begin_ns <= ns; ranges.Pop())
        open(ranges.Peek()->id, ranges.Peek()->begin_ns, ranges.Peek()->end_ns);
      for (; steps.Peek() != nullptr && steps.Peek()->begin_ns <= ns; steps.Pop())
        open(kStepKey, steps.Peek()->begin_ns, steps.Peek()->end_ns);
    };
    for (LaunchJoiner joiner(trace, context_); joiner.Next();) {
      const JoinedActivity& work = joiner.activity();
      if (!work.IsWork()) continue;
      const int64_t launch_ns = work.call ? work.call->begin_ns : work.begin_ns;
      open_until(launch_ns);
      for (auto& [key, own] : launched) own.Credit(launch_ns, work.shape.device, work.duration_ns);
    }
    open_until(kNeverNs);
    for (auto& [key, own] : launched) {
      for (const auto& [device, on_device] : own.Finish()) {
        if (on_device.total_ns() == 0) continue;
        Find(key)->devices.push_back(
            {trace.process.rank, UuidText(run_.devices[device].info.uuid), TimingOf(on_device)});
      }
    }
  }

  Intervals PausesOf(uint32_t rank) const {
    Intervals pauses;
    if (!pause_) return pauses;
    for (const NamedSpan& range : ranges_[rank].Forwards()) {
      if (range.id == *pause_) pauses.Add({range.begin_ns, range.end_ns});
    }
    return pauses;
  }

  const Run& run_;
  const Analysis& analysis_;
  const ScratchList<StepSpan>& steps_;
  const std::optional<uint32_t> pause_;
  std::vector<ScratchList<NamedSpan>> ranges_;  // By rank.
  ReadContext context_;
  std::vector<Timed> timings_;
  std::map<uint32_t, size_t> places_;
};

}  // namespace

std::vector<Timed> MeasureTimings(const Run& run, const Results& results,
                                  const std::vector<std::optional<int64_t>>& run_ns,
                                  Executor& executor) {
  RegionTimer keeper(run, results, executor);
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) keeper.AddRank(rank, run_ns[rank]);
  return keeper.Finish();
}

}  // namespace libprof
