#include "merge/analyse/memory/memory.h"

#include <fmt/format.h>

#include "merge/analyse/spread.h"
#include "merge/base/words.h"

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
               const Life& life) {
  constexpr int64_t kNoticeNs = 2'000'000'000;
  const auto [first, last] = kills.equal_range(rank.process.host);
  return first != last && std::all_of(first, last, [&](const auto& kill) {
           return kill.second > life.seen_ns && kill.second < life.seen_ns + kNoticeNs;
         });
}

// Readings thin out in a long run, but never to a hundredth of its length.
bool StopsEarly(const Usage& usage, const Life& life) {
  const int64_t last_ns = usage.readings.back().at_ns;
  const int64_t usual_ns =
      std::max({TickScale::Clamp(3 * static_cast<double>(usage.header.interval_ns)),
                (last_ns - usage.readings.front().at_ns) / 100, int64_t{10'000'000'000}});
  return life.seen_ns - last_ns > usual_ns;
}

void MeasureRanks(const Run& run, Memory& memory) {
  const std::multimap<std::string, int64_t> kills = FindKills(run);
  const size_t points = std::clamp<size_t>(kPointsOfRun / run.ranks.size(), 16, 1024);
  std::map<std::string, std::vector<uint32_t>> faults;
  for (const RankTrace& rank : run.ranks) {
    const Usage usage = LoadUsage(rank);
    const Life life = LifeOf(rank);
    memory.ranks.push_back(MeasureMemory(usage, life, WasKilled(kills, rank, life), points));
    if (usage.readings.empty()) {
      faults["was not measured, since " + usage.unavailable].push_back(rank.process.rank);
    } else if (usage.damaged != 0) {
      faults["lacks readings that are damaged"].push_back(rank.process.rank);
    } else if (StopsEarly(usage, life)) {
      faults["lacks its last readings, which could not be written"].push_back(rank.process.rank);
    }
  }
  for (const auto& [fault, ranks] : faults) {
    memory.warnings.push_back(fmt::format("the memory of {} {}.", Ranks(ranks), fault));
  }
}

// Leaks on one host eat into the same memory, unless each process has a limit of its own.
void Complete(Memory::Host& host, std::vector<RankMemory>& ranks) {
  double together = 0;
  for (const uint32_t index : host.ranks) {
    const RankMemory& rank = ranks[index];
    host.peak_sum += rank.peak;
    if (rank.growth.is_leak) together += rank.growth.bytes_per_s;
    KeepTighter(host.tightest, rank.tightest);
  }
  for (const uint32_t index : host.ranks) {
    RankMemory& rank = ranks[index];
    if (!rank.growth.is_leak || !rank.at_end) continue;
    const bool alone = rank.at_end->limit == Pressure::Limit::kAddressSpace;
    rank.seconds_left =
        static_cast<double>(rank.at_end->Headroom()) / (alone ? rank.growth.bytes_per_s : together);
  }
}

// A rank that sleeps is not pushed, and one that merely yields still has its core.
bool IsCrowded(const RankMemory& rank) {
  return rank.length_ns >= 1'000'000'000 && rank.PerSecond(rank.counted.preemptions) >= 30 &&
         rank.Cores() < 0.75 && rank.Cores() > 0.05;
}

void Compare(Memory& memory) {
  Spread peaks;
  std::vector<int64_t> all;
  for (const uint32_t index : memory.measured) {
    all.push_back(TickScale::Clamp(static_cast<double>(memory.ranks[index].peak)));
    peaks.Add(all.back());
  }
  memory.median_peak = static_cast<uint64_t>(Median(all));
  if (peaks.Mean() > 0) memory.imbalance = Ratio(peaks.max_ns, peaks.Mean());
  for (const uint32_t index : memory.measured) {
    const RankMemory& rank = memory.ranks[index];
    if (rank.peak > memory.median_peak + std::max(memory.median_peak / 2, kLeastExcess)) {
      memory.heavy.push_back(index);
    }
    if (IsCrowded(rank)) memory.crowded.push_back(index);
  }
}

}  // namespace

Memory AnalyseMemory(const Run& run) {
  Memory memory;
  MeasureRanks(run, memory);
  std::map<std::string, size_t> hosts;
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    if (!memory.ranks[index].unavailable.empty()) continue;
    memory.measured.push_back(index);
    const auto [host, added] = hosts.try_emplace(run.ranks[index].process.host, hosts.size());
    if (added) memory.hosts.push_back({host->first});
    memory.hosts[host->second].ranks.push_back(index);
  }
  for (Memory::Host& host : memory.hosts) Complete(host, memory.ranks);
  Compare(memory);
  std::ranges::stable_sort(memory.measured, std::greater(),
                           [&](uint32_t index) { return memory.ranks[index].peak; });
  return memory;
}

}  // namespace libprof
