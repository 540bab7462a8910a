#include "merge/analyse/memory/device_memory.h"

#include <fmt/format.h>

#include "merge/analyse/memory/allocations.h"
#include "merge/analyse/tally.h"

namespace libprof {
namespace {

using HeldByStack = std::map<uint32_t, Allocations::Held>;

constexpr uint32_t kCudaOutOfMemory = 2;  // In the runtime and the driver alike.
constexpr size_t kMaxSites = 10;

Growth GrowthOfAllocations(const RankTrace& rank, const Series& series, const Steps& steps) {
  constexpr size_t kPoints = 512;
  const Diagnostic lack = WhyAllocationsLack(rank);
  return lack.empty() ? MeasureGrowth(series.Outline(kPoints, /*lows=*/true), steps) : Growth{lack};
}

// CUDA also refuses a pool that then frees its cache and goes on, so the pool's word comes first.
void TakeRefusals(DeviceMemory& device) {
  const PoolMemory& worst = *std::ranges::max_element(device.pools, {}, &PoolMemory::out_of_memory);
  if (!worst.last_refusal) return;
  device.failures = 0;
  for (const PoolMemory& pool : device.pools) device.failures += pool.refusals;
  device.out_of_memory = worst.out_of_memory;
  device.last_failure = {.at_ns = worst.last_refusal->at_ns,
                         .bytes = worst.last_refusal->bytes,
                         .held = worst.last_refusal->allocated,
                         .pool = worst.framework};
}

class DeviceMeter {
 public:
  DeviceMeter(const RankTrace& rank, const Steps& steps, const Catalog& catalog, SourceNames& names,
              Series& series)
      : rank_(rank),
        catalog_(catalog),
        names_(names),
        series_(series),
        loop_steps_(steps),
        end_ns_(rank.scale.Time(rank.end_ticks)) {
    if (steps.series_spans.empty()) return;
    steps_ = steps.times.count;
    loop_ = {steps.series_spans.front().begin_ns, steps.series_spans.back().end_ns};
  }

  void Add(const RunActivity& activity) {
    if (activity.shape.result == kCudaOutOfMemory) NoteFailure(activity);
    const bool in_loop = activity.begin_ns >= loop_.first && activity.begin_ns <= loop_.second;
    if (activity.shape.kind == ActivityKind::kAllocationCall && in_loop) {
      AddTime(churn_[activity.stack].time_ns, activity.duration_ns);
    }
    NoteMapped(activity);
    PassTo(activity.begin_ns);
    const std::optional<Allocations::Block> block = allocations_.Add(activity);
    if (!block) return;
    if (series_.levels().empty()) series_.Add({activity.begin_ns, 0});
    series_.Jump({activity.begin_ns, static_cast<double>(allocations_.bytes())});
    if (activity.shape.kind == ActivityKind::kAllocation) {
      ++memory_.allocations;
      NotePeak();
      allocated_ns_ = activity.begin_ns;
    } else if (in_loop && block->at_ns >= loop_.first) {
      churn_[block->stack].Add(0, block->bytes);
    }
  }

  DeviceMemory Finish() {
    PassTo(kNeverNs);
    if (series_.levels().empty()) series_.Add({rank_.scale.Time(rank_.process.start.ticks), 0});
    series_.Add({end_ns_, static_cast<double>(allocations_.bytes())});
    const Series::Stretch whole = series_.Whole();
    const Level peak = whole.highest.value_or(Level{});
    memory_.peak = static_cast<uint64_t>(TickScale::Clamp(peak.bytes));
    memory_.peak_ns = peak.at_ns;
    memory_.mean = whole.Mean();
    memory_.lacks_mapped = !unanswered_.empty();
    memory_.growth = GrowthOfSeries();
    memory_.live = Largest(allocations_.by_stack());
    if (memory_.growth.is_leak) memory_.growing = Largest(Gained());
    AddFailures();
    FindChurn();
    return std::move(memory_);
  }

 private:
  struct Failures {
    uint64_t count = 0;
    RunActivity last;
    HeldByStack live;
  };

  // A call and its allocation have one id, and may come in either order.
  void NoteMapped(const RunActivity& activity) {
    if (activity.shape.kind == ActivityKind::kAllocation) {
      unanswered_.erase(allocation_id_ = activity.id);
    } else if (activity.IsCall() && activity.shape.result == 0 && activity.id != allocation_id_ &&
               catalog_.CudaInfoOf(activity.name).maps_memory) {
      unanswered_.insert(activity.id);
    }
  }

  // Takes note of what is held where the warm-up ends, and where the clean-up begins.
  void PassTo(int64_t ns) {
    if (series_.levels().empty()) return;
    const int64_t begin_ns = series_.levels().front().at_ns;
    const double part = (static_cast<double>(ns) - static_cast<double>(begin_ns)) /
                        static_cast<double>(std::max<int64_t>(end_ns_ - begin_ns, 1));
    if (!warm_ && part >= Growth::kBegin) warm_ = allocations_.by_stack();
    if (!late_ && part >= Growth::kEnd) late_ = allocations_.by_stack();
  }

  // In steps, which bounds the number of copies.
  void NotePeak() {
    if (allocations_.bytes() <= peak_bytes_ + peak_bytes_ / 256) return;
    peak_bytes_ = allocations_.bytes();
    at_peak_ = allocations_.by_stack();
  }

  HeldByStack Gained() {
    HeldByStack gained;
    if (!warm_ || !late_) return gained;
    for (const auto& [stack, held] : memory_.growth.has_teardown ? at_peak_ : *late_) {
      const Allocations::Held before = (*warm_)[stack];
      if (held.bytes > before.bytes)
        gained[stack] = {held.count - std::min(before.count, held.count),
                         held.bytes - before.bytes};
    }
    return gained;
  }

  // CUPTI's record of the call has no size and no site, but is there where its callback is not.
  void NoteFailure(const RunActivity& call) {
    if (call.IsCall() && (catalog_.CudaInfoOf(call.name).is_of_host ||
                          (recorded_.count != 0 && recorded_.last.id == call.id))) {
      return;
    }
    Failures& failures = call.IsCall() ? recorded_ : called_back_;
    failures = {failures.count + 1, call, allocations_.by_stack()};
  }

  void AddFailures() {
    const Failures& failures = called_back_.count >= recorded_.count ? called_back_ : recorded_;
    memory_.failures = failures.count;
    if (failures.count == 0) return;
    const RunActivity& call = failures.last;
    DeviceMemory::Failure failure{.at_ns = call.begin_ns,
                                  .frames = FramesOfAllocation(call.stack, names_),
                                  .live = Largest(failures.live)};
    if (!call.IsCall()) failure.bytes = call.shape.bytes;
    for (const auto& [stack, held] : failures.live) failure.held += held.bytes;
    memory_.last_failure = std::move(failure);
    memory_.out_of_memory =
        allocated_ns_ > call.end_ns ? OutOfMemory::kPossibly : OutOfMemory::kCertainly;
  }

  Growth GrowthOfSeries() const {
    const std::string& owner = rank_.activities.gpu->pool_owner;
    if (!owner.empty()) return {{Diagnostic::Code::kPooled, owner}};
    return GrowthOfAllocations(rank_, series_, loop_steps_);
  }

  void FindChurn() {
    if (churn_.empty()) return;
    const auto most =
        std::ranges::max_element(churn_, {}, [](const auto& entry) { return entry.second.count; });
    const Tally& tally = most->second;
    if (tally.count < (steps_ != 0 ? std::max<uint64_t>(steps_ / 2, 10) : 100)) return;
    memory_.churn = {{FramesOfAllocation(most->first, names_), tally.count, tally.bytes},
                     steps_ != 0,
                     tally.time_ns};
  }

  // Stacks that differ only further out count as one site.
  std::vector<DeviceMemory::Site> Largest(const HeldByStack& by_stack) const {
    std::map<std::vector<std::string>, DeviceMemory::Site> merged;
    for (const auto& [stack, held] : by_stack) {
      if (held.bytes == 0) continue;
      std::vector<Source> frames = FramesOfAllocation(stack, names_);
      std::vector<std::string> key(frames.size());
      std::ranges::transform(frames, key.begin(), &Source::Text);
      DeviceMemory::Site& site = merged[key];
      site = {std::move(frames), site.count + held.count, site.bytes + held.bytes};
    }
    std::vector<DeviceMemory::Site> sites;
    sites.reserve(merged.size());
    for (auto& [key, site] : merged) sites.push_back(std::move(site));
    std::ranges::stable_sort(sites, std::greater(), &DeviceMemory::Site::bytes);
    sites.resize(std::min(sites.size(), kMaxSites));
    return sites;
  }

  const RankTrace& rank_;
  const Catalog& catalog_;
  SourceNames& names_;
  Series& series_;
  const Steps& loop_steps_;
  const int64_t end_ns_;
  uint64_t steps_ = 0;
  uint64_t allocation_id_ = 0;     // Of the latest.
  std::set<uint64_t> unanswered_;  // Calls of cuMemCreate.
  std::pair<int64_t, int64_t> loop_{INT64_MIN, INT64_MAX};
  DeviceMemory memory_;
  Allocations allocations_;
  int64_t allocated_ns_ = INT64_MIN;
  std::optional<HeldByStack> warm_;
  std::optional<HeldByStack> late_;
  HeldByStack at_peak_;
  uint64_t peak_bytes_ = 0;
  std::map<uint32_t, Tally> churn_;  // By stack.
  Failures recorded_;
  Failures called_back_;
};

}  // namespace

Diagnostic WhyAllocationsLack(const RankTrace& rank) {
  const ActivityTrace& trace = rank.activities;
  if (rank.dropped || trace.paused != 0 || !trace.gpu->pauses.empty())
    return {Diagnostic::Code::kAllocationsLeftOut};
  const bool whole = trace.lost == 0 && !trace.gpu->IsFlawed() && trace.gpu->dropped == 0;
  return {whole ? Diagnostic::Code::kNone : Diagnostic::Code::kGpuTraceHasGap};
}

DeviceMemory MeasureDeviceMemory(const RankTrace& rank, const Steps& steps, ReadContext& context,
                                 SourceNames& names, Series& series) {
  if (!rank.activities.gpu) {
    const std::string& known = rank.process.gpu_unavailable;
    return {known.empty() ? Diagnostic{Diagnostic::Code::kNoCudaInRank}
                          : Diagnostic::Quoted(known)};
  }
  if (!rank.activities.TracesGpu()) return {Diagnostic::Quoted(rank.activities.gpu->unavailable)};
  if (rank.activities.gpu->kernels_only) return {{Diagnostic::Code::kAllocationsOff}};
  DeviceMeter meter(rank, steps, context.catalog, names, series);
  ActivityReader reader(rank, context);
  for (RunActivity activity; reader.Next(activity);) meter.Add(activity);
  return meter.Finish();
}

void AddPools(std::vector<PoolMemory> pools, const RankTrace& rank, const Series& series,
              const Steps& steps, DeviceMemory& device) {
  device.pools = std::move(pools);
  if (device.pools.empty()) return;
  TakeRefusals(device);
  const auto worst = std::ranges::max_element(device.pools, {}, [](const PoolMemory& pool) {
    return std::tuple(pool.growth.is_leak, !pool.growth.unavailable.empty(),
                      pool.growth.bytes_per_s);
  });
  if (worst->growth.is_leak) {
    device.growth = worst->growth;
    device.leaking_pool = worst - device.pools.begin();
    device.growing.clear();
    return;
  }
  const Diagnostic& why = device.growth.unavailable;
  if (why.code != Diagnostic::Code::kPooled ||
      std::ranges::count(device.pools, why.detail, &PoolMemory::framework) == 0)
    return;
  // What CUDA sees growing beside steady pools may be their caches, or a leak outside them.
  const Growth outside = GrowthOfAllocations(rank, series, steps);
  if (outside.is_leak) {
    device.growth = {{Diagnostic::Code::kGrowsBesidePool, why.detail}};
  } else {
    device.growth = outside.unavailable.empty() ? worst->growth : outside;
  }
}

}  // namespace libprof
