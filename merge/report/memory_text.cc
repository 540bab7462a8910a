#include "merge/report/diagnostics.h"
#include "merge/report/memory.h"
#include "merge/report/report_text.h"
#include "proto/text.h"

namespace libprof {
namespace {

std::string Known(uint64_t bytes) { return bytes != kNoReading ? Size(bytes) : "-"; }

std::string Bytes(double bytes) {
  return Size(static_cast<uint64_t>(TickScale::Clamp(std::abs(bytes))));
}

std::string Rate(double bytes_per_s) {
  return fmt::format("{}{}/s", bytes_per_s <= -1 ? "-" : "", Bytes(bytes_per_s));
}
std::string Rate(const Growth& growth) {
  return growth.unavailable.empty() ? Rate(growth.bytes_per_s) : "-";
}

std::string Headroom(const std::optional<Pressure>& pressure) {
  return pressure ? Size(pressure->Headroom()) : "-";
}

// Empty if every rank that was measured has a finding.
template <typename Measured>
std::string WhyUnjudged(std::string_view what, const Memory::Balance& balance,
                        const std::vector<Measured>& ranks) {
  for (const uint32_t index : balance.measured) {
    const std::string reason = Explain(ranks[index].growth.unavailable);
    if (!reason.empty()) return Wrapped("  ", fmt::format("No verdict on {} ({}).", what, reason));
  }
  return "";
}

std::string MemoryFindingsText(const Memory& memory, const std::vector<MemoryFinding>& findings) {
  std::string text;
  for (size_t at = 0; at < std::min(findings.size(), kMaxRows); ++at) {
    text += Wrapped(fmt::format("  {}. ", at + 1), findings[at].text);
  }
  if (findings.size() > kMaxRows) text += "  and more (--json has all)\n";
  text += WhyUnjudged("leaks", memory.on_hosts, memory.ranks) +
          WhyUnjudged("leaks of GPU memory", memory.on_devices, memory.devices);
  const auto unread =
      std::ranges::find(memory.ranks, Diagnostic::Code::kChildrenUnread,
                        [](const RankMemory& rank) { return rank.children.unavailable.code; });
  if (unread != memory.ranks.end())
    text += Wrapped("  ", fmt::format("No verdict on a rank's children ({}).",
                                      Explain(unread->children.unavailable)));
  return "\nFindings\n" + (text.empty() ? "  No leak, and no rank stands out.\n" : text);
}

std::string SitesSection(const std::string& title, const std::vector<DeviceMemory::Site>& sites) {
  return Section(title, {">><", {"size", "count", "site"}}, sites,
                 [](const DeviceMemory::Site& site) {
                   return Row{Size(site.bytes), Count(site.count), SiteText(site.frames)};
                 });
}

// Of the rank that the most severe finding is about.
std::string Evidence(const Run& run, const Memory& memory, const MemoryFinding& finding) {
  const bool on_host = finding.kind == "out_of_memory";
  if (!on_host && finding.kind != "device_out_of_memory") return "";
  const uint32_t index =
      on_host ? run.Find(static_cast<int32_t>(finding.ranks[0])).value_or(0) : FirstToFail(memory);
  const uint32_t rank = run.ranks[index].process.rank;
  const DeviceMemory& device = memory.devices[index];
  std::string text = SitesSection(fmt::format("What rank {} then held on GPUs", rank),
                                  device.last_failure ? device.last_failure->live : device.live);
  const auto calls = memory.last_calls.find(index);
  if (calls == memory.last_calls.end()) return text;
  return text +
         Section(fmt::format("The last readings of rank {}", rank),
                 {">>>>>", {"at", "resident", "address space", "cgroup", "host available"}},
                 memory.ranks[index].last,
                 [](const Usage::Reading& reading) {
                   return Row{fmt::format("{:.1f} s", static_cast<double>(reading.at_ns) / 1e9),
                              Size(reading.resident), Known(reading.address_space),
                              Known(reading.group_used), Known(reading.host_available)};
                 }) +
         Section("Its last MPI calls", {"><<", {"at", "call", "site"}}, calls->second,
                 [](const Memory::Call& call) {
                   return Row{Duration(call.begin_ns),
                              call.function + (call.unfinished ? " (unfinished)" : ""),
                              call.source.Text()};
                 });
}

std::vector<uint32_t> RanksWithChildren(const Memory& memory) {
  std::vector<uint32_t> ranks = memory.on_hosts.measured;
  std::erase_if(ranks, [&](uint32_t index) { return memory.ranks[index].children.count == 0; });
  return ranks;
}

std::string ChildrenSection(const Run& run, const Memory& memory) {
  return Section(
      "Child processes, without what they share with their rank",
      {">>>>>>>>",
       {"rank", "children", "peak", "at", "growth", "cores", "peak with rank", "cores with rank"}},
      RanksWithChildren(memory), [&](uint32_t index) {
        const RankMemory& rank = memory.ranks[index];
        return Row{std::to_string(run.ranks[index].process.rank),
                   Count(rank.children.count),
                   Size(rank.children.peak),
                   Duration(rank.children.peak_ns),
                   Rate(rank.children.growth),
                   fmt::format("{:.2f}", rank.CoresOfChildren()),
                   Size(rank.peak_with_children),
                   fmt::format("{:.2f}", rank.Cores() + rank.CoresOfChildren())};
      });
}

std::string PoolsSection(const Run& run, const Memory& memory) {
  using RankPool = std::pair<uint32_t, const PoolMemory*>;
  std::vector<RankPool> pools;
  for (size_t index = 0; index < memory.devices.size(); ++index) {
    for (const PoolMemory& pool : memory.devices[index].pools)
      pools.emplace_back(run.ranks[index].process.rank, &pool);
  }
  std::ranges::stable_sort(pools, std::greater(),
                           [](const RankPool& own) { return own.second->peak; });
  return Section(
      "In use in the frameworks' pools on GPUs",
      {"><>>>>>>>",
       {"rank", "framework", "GPU", "peak", "at", "growth", "reserved", "limit", "refused"}},
      pools, [](const RankPool& own) {
        const PoolMemory& pool = *own.second;
        return Row{std::to_string(own.first),
                   pool.framework,
                   std::to_string(pool.device),
                   Size(pool.peak),
                   Duration(pool.peak_ns),
                   Rate(pool.growth),
                   Known(pool.peak_reserved.value_or(kNoReading)),
                   Known(pool.limit.value_or(kNoReading)),
                   Count(pool.refusals)};
      });
}

std::string ResidentSection(const Run& run, const Memory& memory) {
  return Section(
      fmt::format("Resident memory; the highest peak{} is {:.2f} times the mean",
                  RanksWithChildren(memory).empty() ? "" : ", with children,",
                  memory.on_hosts.imbalance.value_or(1)),
      {"><>>>>>>>",
       {"rank", "host", "peak", "at", "mean", "growth", "headroom", "cores", "faults/s"}},
      memory.on_hosts.measured, [&](uint32_t index) {
        const RankMemory& rank = memory.ranks[index];
        const ProcessInfo& process = run.ranks[index].process;
        const bool timed = rank.length_ns != 0;
        const uint64_t faults = rank.counted.minor_faults + rank.counted.major_faults;
        return Row{std::to_string(process.rank),
                   process.host,
                   Size(rank.peak),
                   Duration(rank.peak_ns),
                   Bytes(rank.mean),
                   Rate(rank.growth),
                   Headroom(rank.tightest),
                   timed ? fmt::format("{:.2f}", rank.Cores()) : "-",
                   timed ? fmt::format("{:.0f}", rank.PerSecond(faults)) : "-"};
      });
}

std::string HostsSection(const Memory& memory) {
  return Section(
      "Hosts",
      {"<>>>>><", {"host", "ranks", "sum of peaks", "mean", "growth", "headroom", "under"}},
      memory.hosts, [](const Memory::Host& host) {
        return Row{host.name,
                   Count(host.ranks.size()),
                   Size(host.peak_sum),
                   Bytes(host.mean),
                   host.bytes_per_s ? Rate(*host.bytes_per_s) : "-",
                   Headroom(host.tightest),
                   host.tightest ? fmt::format("{} of {}", TextFor(host.tightest->limit),
                                               Size(host.tightest->most))
                                 : "no known limit"};
      });
}

std::string AllocatedSection(const Run& run, const Memory& memory) {
  const std::vector<uint32_t>& measured = memory.on_devices.measured;
  std::string text = Section(
      fmt::format("Allocated on GPUs; the highest peak is {:.2f} times the mean",
                  memory.on_devices.imbalance.value_or(1)),
      {">>>>>>>>", {"rank", "peak", "at", "mean", "growth", "headroom", "allocations", "failed"}},
      measured, [&](uint32_t index) {
        const DeviceMemory& device = memory.devices[index];
        return Row{std::to_string(run.ranks[index].process.rank),
                   Size(device.peak),
                   Duration(device.peak_ns),
                   Bytes(device.mean),
                   Rate(device.growth),
                   Known(device.headroom.value_or(kNoReading)),
                   Count(device.allocations),
                   Count(device.failures)};
      });
  const auto leaking = std::ranges::find_if(
      measured, [&](uint32_t index) { return memory.devices[index].growth.is_leak; });
  if (leaking == measured.end() || memory.devices[*leaking].leaking_pool) return text;
  return text + SitesSection(fmt::format("What rank {} still held on GPUs at its end",
                                         run.ranks[*leaking].process.rank),
                             memory.devices[*leaking].live);
}

std::string WholeGpusSection(const Memory& memory) {
  std::set<std::string> reasons;
  std::string text =
      Section("Each GPU, with all who use it",
              {"<>>>>>>", {"GPU", "peak", "at", "mean", "headroom", "busy", "power"}}, memory.gpus,
              [&](const GpuUse& gpu) {
                const auto cell = [&](const GpuUse::Gauge& gauge, const std::string& value) {
                  if (!gauge.unavailable.empty()) reasons.insert(Explain(gauge.unavailable));
                  return gauge.unavailable.empty() ? value : "-";
                };
                const GpuUse::Gauge& used = gpu.memory;
                return Row{ShortName(gpu),
                           cell(used, Bytes(used.peak.bytes)),
                           cell(used, Duration(used.peak.at_ns)),
                           cell(used, Bytes(used.mean)),
                           cell(used, Size(gpu.Headroom(used.peak.bytes))),
                           cell(gpu.busy, fmt::format("{:.0f}%", gpu.busy.mean)),
                           cell(gpu.power, fmt::format("{:.0f} W", gpu.power.mean))};
              });
  for (const std::string& reason : reasons) text += Wrapped("  -: ", reason + ".");
  return text;
}

// Those that no reading fell into are only in the JSON.
std::string SpansSection(std::string_view title, std::string_view noun, const Run& run,
                         std::vector<SpanMemory> spans, SpanLevels SpanMemory::*side) {
  std::erase_if(spans, [&](const SpanMemory& span) { return !(span.*side).peak; });
  const auto peak = [&](const SpanMemory& span) {
    return (span.*side).peak.value_or(Level{}).bytes;
  };
  std::ranges::stable_sort(spans, std::greater(), peak);
  return Section(
      fmt::format("{} by {}", title, noun),
      {"<>>>>>", {std::string(noun), "peak", "on rank", "mean", "growth", "headroom"}}, spans,
      [&](const SpanMemory& span) {
        const SpanLevels& levels = span.*side;
        std::string name = span.first_step == 0 ? Shortened(span.name) : Count(span.first_step);
        if (span.first_step != 0 && span.count > 1)
          name += "-" + Count(span.first_step + span.count - 1);
        return Row{name,
                   Bytes(peak(span)),
                   std::to_string(run.ranks[levels.peak_rank].process.rank),
                   Bytes(levels.Mean()),
                   Rate(levels.BytesPerSecond()),
                   levels.headroom ? Bytes(*levels.headroom) : "-"};
      },
      noun == "step" ? 3 : kMaxRows);
}

}  // namespace

std::string MemorySection(const Run& run, const Memory& memory) {
  constexpr double kLeastBytes = 64 << 20;
  constexpr size_t kMaxFindings = 2;
  const auto matters = [&](const MemoryFinding& finding) {
    return std::ranges::any_of(finding.ranks, [&](uint32_t number) {
      const uint32_t index = run.Find(static_cast<int32_t>(number)).value_or(0);
      const RankMemory& rank = memory.ranks[index];
      const auto is_large = [&](const Growth& growth) {
        return growth.bytes_per_s * static_cast<double>(rank.length_ns) / 1e9 >= kLeastBytes;
      };
      if (finding.kind == "leak") return is_large(rank.growth);
      if (finding.kind == "children_leak") return is_large(rank.children.growth);
      if (finding.kind == "device_leak") return is_large(memory.devices[index].growth);
      return std::max(rank.out_of_memory, memory.devices[index].out_of_memory) >
             OutOfMemory::kPossibly;
    });
  };
  std::string text;
  size_t count = 0;
  for (const MemoryFinding& finding : MemoryFindings(run, memory)) {
    if (matters(finding) && ++count <= kMaxFindings) text += Wrapped("  ", finding.text);
  }
  return text.empty() ? "" : "\nMemory (prof memory has more)\n" + text;
}

std::string TextMemory(const Run& run, const Memory& memory) {
  std::string text = fmt::format("Run {}: {}\n", Printable(run.id), Count(run.world_size, "rank"));
  const std::vector<MemoryFinding> findings = MemoryFindings(run, memory);
  if (memory.on_hosts.measured.empty()) text += "\nThe hosts' memory was not measured.\n";
  if (memory.on_hosts.measured.empty() && memory.on_devices.measured.empty() && findings.empty())
    return text;
  text += MemoryFindingsText(memory, findings) +
          (findings.empty() ? "" : Evidence(run, memory, findings[0])) +
          ResidentSection(run, memory) + ChildrenSection(run, memory) + HostsSection(memory) +
          AllocatedSection(run, memory) + PoolsSection(run, memory) + WholeGpusSection(memory);
  for (const auto& [title, side] : {std::pair("Resident memory", &SpanMemory::host),
                                    std::pair("Allocated on GPUs", &SpanMemory::device)}) {
    text += SpansSection(title, "region", run, memory.regions, side) +
            SpansSection(title, "step", run, memory.steps, side);
  }
  return text;
}

}  // namespace libprof
