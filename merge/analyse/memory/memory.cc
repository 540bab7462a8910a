#include "merge/analyse/memory/memory.h"

#include <fmt/format.h>

#include "merge/analyse/spread.h"
#include "merge/base/numbers.h"

namespace libprof {
namespace {

constexpr size_t kPointsOfRun = size_t{1} << 17;
constexpr uint64_t kLeastExcess = uint64_t{64} << 20;

// When each host's processes saw their cgroup count a kill.
std::multimap<std::string, int64_t> FindKills(const Run& run) {
  std::multimap<std::string, int64_t> kills;
  if (std::ranges::all_of(run.ranks, &RankTrace::finished)) return kills;
  for (const RankTrace& rank : run.ranks) {
    uint64_t count = kNoReading;
    for (const Usage::Reading& reading : LoadUsage(rank).readings) {
      if (reading.group_kills == kNoReading) continue;
      if (reading.group_kills > count) kills.emplace(rank.process.host, reading.at_ns);
      count = reading.group_kills;
    }
  }
  return kills;
}

// Whoever was still there to see a kill was not the one killed.
bool WasKilled(const std::multimap<std::string, int64_t>& kills, const RankTrace& rank,
               const Liveness& liveness) {
  constexpr int64_t kNoticeNs = 2'000'000'000;
  const auto [first, last] = kills.equal_range(rank.process.host);
  return first != last && std::all_of(first, last, [&](const auto& kill) {
           return kill.second > liveness.seen_ns && kill.second < liveness.seen_ns + kNoticeNs;
         });
}

// Readings thin out in a long run, but never to a hundredth of its length.
bool StopsEarly(const Usage& usage, const Liveness& liveness) {
  const int64_t last_ns = usage.readings.back().at_ns;
  const int64_t usual_ns =
      std::max({TickScale::Clamp(3 * static_cast<double>(usage.header.interval_ns)),
                (last_ns - usage.readings.front().at_ns) / 100, int64_t{10'000'000'000}});
  return liveness.seen_ns - last_ns > usual_ns;
}

Diagnostic FaultOf(const Usage& usage, const Liveness& liveness) {
  using enum Diagnostic::Code;
  if (usage.readings.empty()) return {kMemoryNotMeasured, usage.unavailable};
  if (usage.damaged != 0) return {kReadingsDamaged};
  return {StopsEarly(usage, liveness) ? kLastReadingsLost : kNone};
}

Diagnostic FaultOf(const RankTrace& rank, const DeviceMemory& device) {
  using enum Diagnostic::Code;
  const Diagnostic lack = device.unavailable.empty() ? WhyAllocationsLack(rank) : Diagnostic();
  if (!lack.empty()) return {lack.code == kGpuTraceHasGap ? kGpuMemoryHasGap : kGpuMemoryLeftOut};
  return {device.lacks_mapped ? kMappedMemoryUncounted : kNone};
}

size_t PointsFor(size_t curves) {
  return std::clamp<size_t>(kPointsOfRun / std::max<size_t>(curves, 1), 16, 1024);
}

// Of its GPUs, whoever fills them.
void AddHeadroom(const RankTrace& rank, const std::vector<GpuUse>& gpus, DeviceMemory& device,
                 RankSeries& series) {
  std::optional<uint64_t> at_end;
  for (const auto& [ordinal, index] : rank.activities.devices) {
    const GpuUse& gpu = gpus[index];
    if (!gpu.memory.unavailable.empty()) continue;
    device.headroom =
        std::min(device.headroom.value_or(gpu.total), gpu.Headroom(gpu.memory.peak.bytes));
    at_end = std::min(at_end.value_or(gpu.total), gpu.Headroom(static_cast<double>(gpu.last_used)));
    Series& headroom = series.device_headrooms.emplace_back();
    for (const Level& level : gpu.memory.curve)
      headroom.Add({level.at_ns, static_cast<double>(gpu.Headroom(level.bytes))});
  }
  if (device.leaking_pool) {
    const PoolMemory& pool = device.pools[*device.leaking_pool];
    if (at_end) *at_end += pool.last_unused;
    if (pool.limit)
      at_end = std::min(at_end.value_or(*pool.limit),
                        *pool.limit - std::min(pool.last_allocated, *pool.limit));
  }
  if (at_end && device.growth.is_leak)
    device.seconds_left = static_cast<double>(*at_end) / device.growth.bytes_per_s;
}

// Leaks on one host eat into the same memory, unless each process has a limit of its own.
void Complete(Memory::Host& host, std::vector<RankMemory>& ranks) {
  double together = 0;
  uint64_t highest = 0;
  for (const uint32_t index : host.ranks) {
    const RankMemory& rank = ranks[index];
    host.peak_sum += rank.peak_with_children;
    host.mean += rank.mean + rank.children.mean;
    highest = std::max(highest, rank.peak_with_children);
    if (rank.growth.unavailable.empty())
      host.bytes_per_s =
          host.bytes_per_s.value_or(0) + rank.growth.bytes_per_s + rank.children.growth.bytes_per_s;
    together += rank.LeakedPerSecond();
    KeepTighter(host.tightest, rank.tightest);
  }
  if (highest != 0)
    host.imbalance =
        static_cast<double>(highest * host.ranks.size()) / static_cast<double>(host.peak_sum);
  for (const uint32_t index : host.ranks) {
    RankMemory& rank = ranks[index];
    if (rank.LeakedPerSecond() == 0 || !rank.at_end) continue;
    const bool alone = rank.at_end->limit == Pressure::Limit::kAddressSpace;
    if (alone && !rank.growth.is_leak) continue;
    rank.seconds_left =
        static_cast<double>(rank.at_end->Headroom()) / (alone ? rank.growth.bytes_per_s : together);
  }
}

template <typename Measured>
Memory::Balance BalanceOf(const std::vector<Measured>& ranks, uint64_t Measured::*peak) {
  Memory::Balance balance;
  Spread peaks;
  std::vector<int64_t> all;
  for (uint32_t index = 0; index < ranks.size(); ++index) {
    if (!ranks[index].unavailable.empty()) continue;
    balance.measured.push_back(index);
    all.push_back(TickScale::Clamp(static_cast<double>(ranks[index].*peak)));
    peaks.Add(all.back());
  }
  const uint64_t median = balance.median_peak = static_cast<uint64_t>(Median(all));
  if (peaks.Mean() > 0) balance.imbalance = Ratio(peaks.max_ns, peaks.Mean());
  for (const uint32_t index : balance.measured) {
    if (ranks[index].*peak > median + std::max(median / 2, kLeastExcess))
      balance.heavy.push_back(index);
  }
  std::ranges::stable_sort(balance.measured, std::greater(),
                           [&](uint32_t index) { return ranks[index].*peak; });
  return balance;
}

std::vector<Memory::Call> LastCalls(const RecentCalls& recent, const Catalog& catalog,
                                    SourceNames& names) {
  std::vector<Memory::Call> calls;
  for (uint64_t at = recent.count - std::min(recent.count, recent.calls.size()); at < recent.count;
       ++at) {
    const RecentCalls::Call& call = recent.calls.at(at % recent.calls.size());
    calls.push_back(
        {catalog.FunctionAt(call.site), names.OfSite(call.site), call.begin_ns, call.unfinished});
  }
  return calls;
}

struct MeasuredRank {
  RankMemory host;
  DeviceMemory device;
  RankSpans spans;
  std::array<Diagnostic, 3> faults;
};

void AddHosts(const Run& run, Memory& memory) {
  std::map<std::string, size_t> hosts;
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    if (!memory.ranks[index].unavailable.empty()) continue;
    const auto [host, added] = hosts.try_emplace(run.ranks[index].process.host, hosts.size());
    if (added) memory.hosts.push_back({host->first});
    memory.hosts[host->second].ranks.push_back(index);
  }
  for (Memory::Host& host : memory.hosts) Complete(host, memory.ranks);
}

void MeasureRanks(const Run& run, const Summary& summary, SourceNames& names, Executor& executor,
                  Memory& memory) {
  const std::multimap<std::string, int64_t> kills = FindKills(run);
  const size_t points = PointsFor(run.ranks.size());
  const Steps& steps = summary.analysis.steps;
  const auto measure = [&](uint32_t index) {
    const RankTrace& rank = run.ranks[index];
    const Usage usage = LoadUsage(rank);
    const Liveness liveness = LivenessOf(rank);
    RankSeries series{ResidentOf(usage), HeadroomOf(usage)};
    ReadContext context(run.catalog, &executor.progress());
    DeviceMemory device = MeasureDeviceMemory(rank, steps, context, names, series.device);
    device.curve = series.device.Outline(points);
    const PoolUsage pools = LoadPoolUsage(rank);
    AddPools(MeasurePools(rank, pools, points, steps), rank, series.device, steps, device);
    AddHeadroom(rank, memory.gpus, device, series);
    const Diagnostic fault = FaultOf(rank, device);
    RankMemory host =
        MeasureMemory(usage, liveness, WasKilled(kills, rank, liveness), points, steps);
    if (rank.process.from_outside) host.children = {{Diagnostic::Code::kChildrenInRank}};
    return MeasuredRank{
        std::move(host),
        std::move(device),
        RankSpans(series, ReadRanges(rank, run.catalog), steps),
        {FaultOf(usage, liveness),
         fault,
         {pools.damaged ? Diagnostic::Code::kPoolReadingsDamaged : Diagnostic::Code::kNone}}};
  };
  std::map<std::pair<Diagnostic::Code, std::string>, std::vector<uint32_t>> faults;
  SpanMeter spans(steps);
  executor.Begin("measuring memory", run.ActivityBytes());
  executor.ReduceHere(executor.ForLeader(run.ranks.size()), measure, [&](MeasuredRank own) {
    const auto index = static_cast<uint32_t>(memory.ranks.size());
    spans.Add(index, own.spans);
    if (own.host.out_of_memory != OutOfMemory::kNo ||
        own.device.out_of_memory == OutOfMemory::kCertainly)
      memory.last_calls[index] = LastCalls(summary.recent_calls[index], run.catalog, names);
    for (const Diagnostic& fault : own.faults) {
      if (!fault.empty())
        faults[{fault.code, fault.detail}].push_back(run.ranks[index].process.rank);
    }
    memory.ranks.push_back(std::move(own.host));
    memory.devices.push_back(std::move(own.device));
  });
  for (const auto& [fault, ranks] : faults)
    memory.diagnostics.push_back({fault.first, fault.second, ranks});
  memory.regions = spans.Regions(run.catalog);
  memory.steps = spans.EachStep();
}

}  // namespace

Memory AnalyseMemory(const Run& run, const Summary& summary, SourceNames& names,
                     Executor& executor) {
  Memory memory{.steps_unavailable = summary.analysis.steps.unavailable};
  for (const ObjectLeak& leak : summary.object_leaks)
    memory.object_leaks.push_back(
        {leak, run.catalog.FunctionAt(leak.site), names.OfSite(leak.site)});
  std::vector<uint32_t> damaged;
  memory.gpus = MeasureGpus(run, PointsFor(run.devices.size()), damaged);
  if (!damaged.empty())
    memory.diagnostics.push_back({.code = Diagnostic::Code::kGpuReadingsDamaged, .ranks = damaged});
  MeasureRanks(run, summary, names, executor, memory);
  AddHosts(run, memory);
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    const RankMemory& rank = memory.ranks[index];
    if (!rank.unavailable.empty()) continue;
    if (rank.length_ns >= 1'000'000'000 && summary.analysis.threads.ranks[index].IsCrowded())
      memory.crowded.push_back(index);
    if (IsChurning(rank.counted.minor_faults, rank.length_ns, rank.peak))
      memory.churning.push_back(index);
  }
  memory.on_hosts = BalanceOf(memory.ranks, &RankMemory::peak_with_children);
  memory.on_devices = BalanceOf(memory.devices, &DeviceMemory::peak);
  return memory;
}

Memory AnalyseReadings(const Run& run, const Summary& summary, Executor& executor) {
  const std::multimap<std::string, int64_t> kills = FindKills(run);
  const Steps& steps = summary.analysis.steps;
  const auto measure = [&](uint32_t index) {
    const RankTrace& rank = run.ranks[index];
    const Liveness liveness = LivenessOf(rank);
    DeviceMemory device;
    AddPools(MeasurePools(rank, LoadPoolUsage(rank), 1, steps), rank, Series(), steps, device);
    return std::pair(
        MeasureMemory(LoadUsage(rank), liveness, WasKilled(kills, rank, liveness), 1, steps),
        std::move(device));
  };
  Memory memory;
  executor.ReduceHere(executor.ForLeader(run.ranks.size()), measure, [&](auto own) {
    memory.ranks.push_back(std::move(own.first));
    memory.devices.push_back(std::move(own.second));
  });
  AddHosts(run, memory);
  return memory;
}

}  // namespace libprof
