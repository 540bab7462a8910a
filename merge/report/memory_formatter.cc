#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/report/finding_formatter.h"
#include "merge/report/memory.h"

namespace libprof {
namespace {

std::string Roughly(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  if (seconds < 6000) return fmt::format("{:.0f} minutes", seconds / 60);
  return seconds < 48 * 3600 ? fmt::format("{:.0f} hours", seconds / 3600)
                             : fmt::format("{:.0f} days", seconds / 86400);
}

std::string RateText(size_t ranks, double rate) {
  return fmt::format("{}{} {}", ranks == 1 ? "" : "up to ",
                     Size(static_cast<uint64_t>(rate < 1024 ? rate * 3600 : rate)),
                     rate < 1024 ? "an hour" : "a second");
}

std::string GrowthText(size_t ranks, std::string_view where, double rate) {
  return fmt::format("{} growing{} after the warm-up, by {}.", ranks == 1 ? "keeps" : "keep", where,
                     RateText(ranks, rate));
}

std::string TimeLeftText(const RankMemory& rank) {
  if (!rank.seconds_left || !rank.at_end || rank.out_of_memory != OutOfMemory::kNo) return "";
  return fmt::format(" At that rate {} of {} is reached {} after the last reading.",
                     TextFor(rank.at_end->limit), Size(rank.at_end->most),
                     Roughly(*rank.seconds_left));
}

// Those that leak, and the fastest of them.
template <typename Measured, typename GrowthOf>
std::pair<std::vector<uint32_t>, const Measured*> Leaking(const std::vector<Measured>& ranks,
                                                          GrowthOf growth_of) {
  std::vector<uint32_t> leaking;
  const Measured* worst = nullptr;
  for (uint32_t index = 0; index < ranks.size(); ++index) {
    const Growth& growth = std::invoke(growth_of, ranks[index]);
    if (!growth.is_leak) continue;
    leaking.push_back(index);
    if (worst == nullptr || growth.bytes_per_s > std::invoke(growth_of, *worst).bytes_per_s)
      worst = &ranks[index];
  }
  return {leaking, worst};
}

class MemoryFormatter {
 public:
  MemoryFormatter(const Run& run, const Memory& memory) : run_(run), memory_(memory) {}

  // A launcher ends all ranks once one has died, so of those that share a limit it names the
  // largest.
  void DescribeOutOfMemory() {
    for (const Memory::Host& host : memory_.hosts) {
      const uint32_t index = std::ranges::max(host.ranks, {}, [&](uint32_t at) {
        return std::pair(memory_.ranks[at].out_of_memory,
                         memory_.ranks[at].last.back().ResidentWithChildren());
      });
      const RankMemory& rank = memory_.ranks[index];
      if (rank.out_of_memory == OutOfMemory::kNo || !rank.at_end) continue;
      const UsageReading& last = rank.last.back();
      constexpr auto kVerbs = std::to_array<std::string_view>(
          {"", "may have run", "probably ran", "was killed when its cgroup ran"});
      Add("out_of_memory", {index},
          fmt::format(
              "{} out of memory on {}. At its last reading it held {}{}, and {} of {} of {} "
              "was in use.",
              kVerbs.at(static_cast<size_t>(rank.out_of_memory)), host.name,
              Size(last.ResidentWithChildren()),
              last.ResidentWithChildren() != last.resident ? " with its children" : "",
              Size(rank.at_end->used), TextFor(rank.at_end->limit), Size(rank.at_end->most)));
    }
  }

  // Ranks that run one program often fail alike, so the surest and earliest stands for all.
  void DescribeFailures() {
    const std::vector<uint32_t> failed =
        Having([](const DeviceMemory& device) { return device.failures != 0; });
    if (failed.empty()) return;
    const uint32_t first = FirstToFail(memory_);
    const DeviceMemory& device = memory_.devices[first];
    const DeviceMemory::Failure failure = device.last_failure.value_or(DeviceMemory::Failure{});
    Add("device_out_of_memory", failed,
        fmt::format(
            "ran out of GPU memory. After {}, {} was refused {} {}, while it held {}{}.{}",
            Duration(failure.at_ns),
            failed.size() == 1 ? "it" : fmt::format("rank {}", run_.ranks[first].process.rank),
            failure.bytes ? Size(*failure.bytes) : "an allocation",
            failure.pool.empty() ? "at " + SiteText(failure.frames) : "by " + failure.pool,
            Size(failure.held), failure.pool.empty() ? "" : " of that pool",
            device.out_of_memory == OutOfMemory::kCertainly
                ? ""
                : " It allocated again later, and so may have recovered."));
  }

  void DescribeLostGpus() {
    for (const GpuUse& gpu : memory_.gpus) {
      if (!gpu.lost_ns) continue;
      findings_.push_back({"gpu_lost", RanksAt(run_, gpu.ranks),
                           fmt::format("{} on {} could no longer be reached after {}. That is a "
                                       "fault of the node: tell its administrators.",
                                       UuidText(gpu.uuid), gpu.host, Duration(*gpu.lost_ns))});
    }
  }

  void DescribeLeak() {
    const auto [leaking, worst] = Leaking(memory_.ranks, &RankMemory::growth);
    if (worst == nullptr) return;
    std::string text = GrowthText(leaking.size(), "", worst->growth.bytes_per_s);
    if (std::ranges::any_of(leaking, [&, most = worst->growth.bytes_per_s](uint32_t index) {
          return memory_.ranks[index].growth.bytes_per_s < most / 2;
        })) {
      text += fmt::format(" Rank {} grows fastest, and some grow less than half as fast.",
                          run_.ranks[worst - memory_.ranks.data()].process.rank);
    }
    Add("leak", leaking, text + TimeLeftText(*worst));
  }

  void DescribeChildrensLeak() {
    const auto [leaking, worst] =
        Leaking(memory_.ranks, [](const RankMemory& rank) { return rank.children.growth; });
    if (worst == nullptr) return;
    const std::vector<uint32_t> ranks = RanksAt(run_, leaking);
    findings_.push_back(
        {"children_leak", ranks,
         fmt::format("The child processes of {}, such as a loader's workers, keep growing after "
                     "the warm-up, by {}. They came to hold {}.{}",
                     Ranks(ranks), RateText(ranks.size(), worst->children.growth.bytes_per_s),
                     Size(worst->children.peak), TimeLeftText(*worst))});
  }

  void DescribeDeviceLeak() {
    const auto [leaking, worst] = Leaking(memory_.devices, &DeviceMemory::growth);
    if (worst == nullptr) return;
    std::string text = GrowthText(leaking.size(), " in GPU memory", worst->growth.bytes_per_s);
    if (worst->leaking_pool) {
      text += fmt::format(" That is what {} counts as in use, and not its cache.",
                          worst->pools[*worst->leaking_pool].framework);
    }
    if (!worst->growing.empty() && !worst->growing[0].frames.empty()) {
      text += fmt::format(" Most of that is allocated at {}.", SiteText(worst->growing[0].frames));
    }
    if (worst->seconds_left && worst->failures == 0) {
      text += fmt::format(" At that rate the GPU is full {} after the last reading.",
                          Roughly(*worst->seconds_left));
    }
    Add("device_leak", leaking, text);
  }

  void DescribeObjectLeaks() {
    for (const Memory::NamedObjectLeak& leak : memory_.object_leaks) {
      const bool alone = leak.ranks.size() == 1;
      Add("unfreed", leak.ranks,
          fmt::format("{} making {}s with {} at {}, and {}{} were never {}.",
                      alone ? "keeps" : "keep", NameOf(leak.kind), leak.function,
                      leak.source.Text(), alone ? "" : "up to ", Count(leak.count),
                      NameOf(leak.kind) == "request" ? "completed or freed" : "freed"));
    }
  }

  void DescribeChurn() {
    const std::vector<uint32_t> ranks =
        Having([](const DeviceMemory& device) { return device.churn.has_value(); });
    if (!ranks.empty()) {
      const DeviceMemory::Churn churn =
          memory_.devices[ranks[0]].churn.value_or(DeviceMemory::Churn{});
      Add("device_churn", ranks,
          fmt::format(
              "allocated and freed GPU memory {} times{}, at {}{}. Allocate it once, and keep it.",
              Count(churn.count), churn.in_steps ? " in the step loop" : "", SiteText(churn.frames),
              churn.call_ns > 0 ? ". The allocations alone took " + Duration(churn.call_ns) : ""));
    }
    if (memory_.churning.empty()) return;
    const RankMemory& rank = memory_.ranks[memory_.churning.front()];
    Add("churn", memory_.churning,
        fmt::format("had {} page faults a second, far more than a peak of {} needs. Large blocks "
                    "are probably freed and allocated again: keep them, or raise "
                    "MALLOC_MMAP_THRESHOLD_ and MALLOC_TRIM_THRESHOLD_.",
                    Count(static_cast<uint64_t>(rank.PerSecond(rank.counted.minor_faults))),
                    Size(rank.peak)));
  }

  void DescribeImbalance() {
    if (!memory_.on_hosts.heavy.empty()) {
      const RankMemory& rank = memory_.ranks[memory_.on_hosts.measured.front()];
      DescribeHeavy("imbalance",
                    rank.peak_with_children != rank.peak ? " with child processes" : "",
                    memory_.on_hosts, rank.peak_with_children);
    }
    if (!memory_.on_devices.heavy.empty()) {
      DescribeHeavy("device_imbalance", " of GPU memory", memory_.on_devices,
                    memory_.devices[memory_.on_devices.measured.front()].peak);
    }
  }

  void DescribeHeavy(std::string_view kind, std::string_view where, const Memory::Balance& balance,
                     uint64_t peak) {
    Add(kind, balance.heavy,
        fmt::format("{} {}{}, where the median rank peaks at {}. Look for data that is gathered "
                    "there, or divided unevenly.",
                    balance.heavy.size() == 1 ? "peaks at" : "peak at up to", Size(peak), where,
                    Size(balance.median_peak)));
  }

  void DescribeCrowded() {
    if (memory_.crowded.empty()) return;
    const RankMemory& rank = memory_.ranks[memory_.crowded.front()];
    Add("oversubscribed", memory_.crowded,
        fmt::format("got only {:.0f}% of a core, and had to give way {:.0f} times a second. Check "
                    "the binding, and that ranks times threads do not exceed the cores.",
                    100 * rank.Cores(), rank.PerSecond(rank.counted.preemptions)));
  }

  std::vector<MemoryFinding> Take() { return std::move(findings_); }

 private:
  template <typename Test>
  std::vector<uint32_t> Having(Test test) const {
    std::vector<uint32_t> ranks;
    for (uint32_t index = 0; index < memory_.devices.size(); ++index) {
      if (test(memory_.devices[index])) ranks.push_back(index);
    }
    return ranks;
  }

  void Add(std::string_view kind, const std::vector<uint32_t>& indices, const std::string& rest) {
    const std::vector<uint32_t> ranks = RanksAt(run_, indices);
    findings_.push_back({kind, ranks, "R" + Ranks(ranks).substr(1) + " " + rest});
  }

  const Run& run_;
  const Memory& memory_;
  std::vector<MemoryFinding> findings_;
};

}  // namespace

std::string_view TextFor(Pressure::Limit limit) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"the cgroup's limit", "the host's memory", "the `ulimit -v`"});
  return kWords.at(static_cast<size_t>(limit));
}

std::string_view NameOf(Pressure::Limit limit) {
  constexpr auto kNames = std::to_array<std::string_view>({"cgroup", "host", "address_space"});
  return kNames.at(static_cast<size_t>(limit));
}

std::string_view NameOf(OutOfMemory finding) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"no", "possibly", "probably", "certainly"});
  return kNames.at(static_cast<size_t>(finding));
}

std::string ShortName(const GpuUse& gpu) {
  return gpu.host + " " + UuidText(gpu.uuid).substr(0, 12);
}

std::string SiteText(const std::vector<Source>& frames) {
  if (frames.empty()) return "an unknown site";
  return frames[0].Text() + (frames.size() > 1 ? ", from " + frames[1].Text() : "");
}

uint32_t FirstToFail(const Memory& memory) {
  const auto first = std::ranges::max_element(memory.devices, {}, [](const DeviceMemory& device) {
    return std::pair(device.out_of_memory, device.last_failure ? -device.last_failure->at_ns : 0);
  });
  return static_cast<uint32_t>(first - memory.devices.begin());
}

std::vector<MemoryFinding> MemoryFindings(const Run& run, const Memory& memory) {
  MemoryFormatter formatter(run, memory);
  formatter.DescribeOutOfMemory();
  formatter.DescribeFailures();
  formatter.DescribeLostGpus();
  formatter.DescribeLeak();
  formatter.DescribeChildrensLeak();
  formatter.DescribeDeviceLeak();
  formatter.DescribeObjectLeaks();
  formatter.DescribeImbalance();
  formatter.DescribeChurn();
  formatter.DescribeCrowded();
  return formatter.Take();
}

}  // namespace libprof
