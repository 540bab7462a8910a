#include "merge/analyse/activities/totals.h"

#include "merge/read/definitions.h"

namespace libprof {
namespace {

Diagnostic WhyNoGpu(const Run& run) {
  for (const RankTrace& rank : run.ranks) {
    if (rank.activities.gpu) return Diagnostic::Quoted(rank.activities.gpu->unavailable);
  }
  const std::string& known = run.ranks.front().process.gpu_unavailable;
  return !known.empty() ? Diagnostic::Quoted(known) : Diagnostic{Diagnostic::Code::kNoCudaInRun};
}

template <typename Entry>
void SortByTime(std::vector<Entry>& entries) {
  std::ranges::stable_sort(entries, std::greater(), [](const Tally& tally) {
    return std::pair(tally.time_ns, tally.count);
  });
}

Tally* TallyOf(const RunActivity& activity, ActivityTotals& totals) {
  const ActivityShape::Numbers& shape = activity.shape;
  switch (shape.kind) {
    case ActivityKind::kRange:
      return &totals.regions[{activity.name, activity.detail}];
    case ActivityKind::kMark:
      return &totals.marks[{activity.name, activity.detail}];
    case ActivityKind::kRuntimeCall:
    case ActivityKind::kDriverCall:
      return &totals.calls[activity.name];
    case ActivityKind::kKernel:
      return &totals.kernels[activity.name];
    case ActivityKind::kCopy:
      return &totals.copies[{static_cast<Direction>(shape.variant), shape.IsPageable()}];
    case ActivityKind::kSet:
      return &totals.gpu.memsets;
    case ActivityKind::kGraph:
      return &totals.gpu.graphs;
    case ActivityKind::kSynchronisation:
      return &totals.recorded_waits;
    case ActivityKind::kAllocation:
      return &totals.gpu.allocations;
    case ActivityKind::kRelease:
      return &totals.gpu.releases;
    case ActivityKind::kPool:
      return &totals.gpu.pool_operations;
    default:
      return nullptr;
  }
}

bool Synchronises(const RunActivity& activity, const Catalog& catalog) {
  return activity.IsCall() && catalog.CudaInfoOf(activity.name).synchronises;
}

// A range that lies inside itself counts once.
void AddToRanges(const JoinedActivity& work, ActivityTotals& totals) {
  const auto key = [](const OpenRanges::Range& own) { return std::pair(own.name, own.domain); };
  const std::span<const OpenRanges::Range> ranges = work.Ranges();
  for (auto range = ranges.begin(); range != ranges.end(); ++range) {
    if (std::ranges::find(range + 1, ranges.end(), key(*range), key) != ranges.end()) continue;
    GpuSummary::InRange& own = totals.in_ranges[key(*range)];
    own.Add(work.duration_ns, 0);
    if (range + 1 == ranges.end()) AddTime(own.self_ns, work.duration_ns);
  }
}

template <typename Region>
std::vector<Region> Listed(const std::map<std::pair<uint32_t, uint32_t>, Region>& regions,
                           const Catalog& catalog) {
  std::vector<Region> list;
  for (const auto& [texts, region] : regions) {
    list.push_back(region);
    list.back().name = catalog.text(texts.first);
    list.back().domain = catalog.text(texts.second);
  }
  SortByTime(list);
  return list;
}

std::vector<GpuSummary::Named> Listed(const std::map<uint32_t, Tally>& tallies,
                                      const Catalog& catalog) {
  std::vector<GpuSummary::Named> list;
  list.reserve(tallies.size());
  for (const auto& [name, tally] : tallies) {
    const CudaInfo& info = catalog.CudaInfoOf(name);
    list.push_back({tally, catalog.text(name),
                    std::string(info.is_nccl_kernel ? "NCCL" : info.other_library)});
  }
  SortByTime(list);
  return list;
}

}  // namespace

void ActivityTotals::Add(const Run& run, uint32_t rank, const JoinedActivity& activity) {
  const RankTrace& trace = run.ranks[rank];
  Rank& own = ranks[rank];
  if (activity.shape.kind == ActivityKind::kOpenRange) return;
  if (activity.shape.kind == ActivityKind::kGap) {
    ++gpu.gap_count;
    if (++own.gaps > GpuSummary::kMaxEndedGaps) return;
    return gpu.gaps.push_back({trace.process.rank, activity.begin_ns, activity.end_ns,
                               run.catalog.text(activity.name),
                               activity.shape.variant == static_cast<uint8_t>(GapCause::kPause)});
  }
  if (!own.span_ns)
    own.begin_ns = std::min(
        activity.begin_ns, trace.dropped ? trace.scale.Time(trace.dropped->begin_ticks) : kNeverNs);
  own.span_ns = std::max(own.span_ns.value_or(0), activity.end_ns - own.begin_ns);
  if (activity.IsWork() && !activity.call) ++gpu.without_launch;
  if (activity.IsWork()) AddToRanges(activity, *this);
  if (activity.unfinished) ++regions[{activity.name, activity.detail}].unfinished;
  const Tally added{activity.count, activity.shape.bytes, activity.duration_ns};
  if (Tally* tally = TallyOf(activity, *this)) tally->Add(added);
  if (Synchronises(activity, run.catalog) &&
      std::exchange(own.last_wait, activity.id) != activity.id)
    gpu.synchronisations.Add(added);
}

void ActivityTotals::FinishRank(const Run& run, uint32_t rank, bool with_dropped) {
  const RankTrace& trace = run.ranks[rank];
  ReadContext context(run.catalog);
  for (const auto& [key, total] : trace.dropped&& with_dropped ? trace.dropped->totals : Totals()) {
    if (key.kind == ActivityKind::kNone) continue;
    const RunActivity like = ActivityOfDropped(key, context);
    const Tally added{total.count, total.bytes,
                      key.monotonic ? TickScale::Clamp(static_cast<double>(total.time))
                                    : trace.scale.Length(total.time)};
    if (Tally* tally = TallyOf(like, *this)) tally->Add(added);
    if (Synchronises(like, run.catalog)) gpu.synchronisations.Add(added);
  }
  const std::optional<GpuStatus>& status = trace.activities.gpu;
  if (!status || (status->gap_reason.empty() && status->unavailable.empty())) return;
  ++gpu.gap_count;
  gpu.gaps.push_back({trace.process.rank, trace.scale.Time(trace.GapTicks()), std::nullopt,
                      status->unavailable.empty() ? status->gap_reason : status->unavailable,
                      status->gap_is_pause});
}

void ActivityTotals::Merge(const ActivityTotals& other) {
  for (Tally GpuSummary::*tally :
       {&GpuSummary::memsets, &GpuSummary::graphs, &GpuSummary::synchronisations,
        &GpuSummary::allocations, &GpuSummary::releases, &GpuSummary::pool_operations})
    (gpu.*tally).Add(other.gpu.*tally);
  gpu.without_launch += other.gpu.without_launch;
  gpu.gap_count += other.gpu.gap_count;
  gpu.gaps.insert(gpu.gaps.end(), other.gpu.gaps.begin(), other.gpu.gaps.end());
  ranks.insert(other.ranks.begin(), other.ranks.end());
  devices.insert(other.devices.begin(), other.devices.end());
  recorded_waits.Add(other.recorded_waits);
  const auto add = [](const auto& from, auto& to) {
    for (const auto& [key, tally] : from) to[key].Add(tally);
  };
  add(other.regions, regions);
  add(other.marks, marks);
  add(other.kernels, kernels);
  add(other.in_ranges, in_ranges);
  add(other.calls, calls);
  add(other.copies, copies);
  for (const auto& [key, region] : other.regions) regions[key].unfinished += region.unfinished;
  for (const auto& [key, range] : other.in_ranges) AddTime(in_ranges[key].self_ns, range.self_ns);
}

ActivitySummary ActivityTotals::Finish(const Run& run) {
  ActivitySummary summary{Listed(regions, run.catalog), Listed(marks, run.catalog)};
  summary.spans_ns.resize(run.ranks.size());
  for (const auto& [rank, own] : ranks) summary.spans_ns[rank] = own.span_ns;
  bool traced = false;
  for (const RankTrace& rank : run.ranks) {
    if (!rank.activities.TracesGpu()) continue;
    traced = true;
    gpu.kernels_only = gpu.kernels_only || rank.activities.gpu->kernels_only;
    gpu.dropped += rank.activities.gpu->dropped;
    gpu.untimed += rank.activities.gpu->untimed;
  }
  if (!traced) {
    summary.gpu_unavailable = WhyNoGpu(run);
    return summary;
  }
  std::ranges::stable_sort(gpu.gaps, {}, &GpuSummary::Gap::rank);
  if (recorded_waits.count != 0) gpu.synchronisations = recorded_waits;
  gpu.kernels = Listed(kernels, run.catalog);
  gpu.ranges = Listed(in_ranges, run.catalog);
  gpu.calls = Listed(calls, run.catalog);
  for (const auto& [key, tally] : copies) gpu.copies.push_back({tally, key.first, key.second});
  SortByTime(gpu.copies);
  gpu.devices.resize(run.devices.size());
  for (const auto& [device, time] : devices) gpu.devices[device] = time;
  summary.gpu = std::move(gpu);
  return summary;
}

}  // namespace libprof
