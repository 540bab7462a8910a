#include "merge/report/diagnostics.h"
#include "merge/report/finding_formatter.h"
#include "merge/report/memory.h"
#include "merge/report/report_json.h"

namespace libprof {
namespace {

constexpr int kMemorySchema = 1;

Json ReadingEntry(const Usage::Reading& reading) {
  Json entry{{"at_s", Seconds(reading.at_ns)}, {"rss_bytes", reading.resident}};
  const auto set = [&](const std::string& name, uint64_t bytes, std::string_view reason) {
    Set(entry, (name + "_bytes").c_str(), If(bytes != kNoReading, bytes),
        (name + "_unavailable").c_str(), reason);
  };
  set("address_space", reading.address_space, "the kernel did not give it");
  set("children", reading.children_bytes, "they were not read");
  set("cgroup", reading.group_used, "no cgroup with a limit was found");
  set("host_available", reading.host_available, "/proc/meminfo could not be read");
  return entry;
}

void AddLimit(const std::optional<Pressure>& pressure, Json& entry) {
  entry["limit"] = pressure ? Json{{"kind", NameOf(pressure->limit)},
                                   {"bytes", pressure->most},
                                   {"headroom_bytes", pressure->Headroom()}}
                            : Json();
  if (!pressure) entry["limit_unavailable"] = "neither /proc/meminfo nor a cgroup could be read";
}

void AddLeak(const Growth& growth, Json& entry) {
  const bool is_known = growth.unavailable.empty();
  Set(entry, "growth_bytes_per_s", If(is_known, growth.bytes_per_s), "leak_unavailable",
      Explain(growth.unavailable));
  Set(entry, "leak", If(is_known, growth.is_leak), "leak_unavailable", Explain(growth.unavailable));
}

void AddGrowth(const Growth& growth, const std::optional<double>& seconds_left, Json& entry) {
  AddLeak(growth, entry);
  if (growth.is_leak)
    Set(entry, "time_left_s", seconds_left, "time_left_unavailable", "no limit is known");
}

Json ChildrenEntry(const RankMemory& rank) {
  const ChildrenMemory& children = rank.children;
  Json entry{{"count", children.count},
             {"peak_bytes", children.peak},
             {"mean_bytes", std::round(children.mean)}};
  if (children.count != 0) entry["peak_at_s"] = Seconds(children.peak_ns);
  AddGrowth(children.growth, rank.seconds_left, entry);
  Set(entry, "cores", If(rank.length_ns != 0, rank.CoresOfChildren()), "counters_unavailable",
      "there is only one reading");
  return entry;
}

void AddChildren(const RankMemory& rank, Json& entry) {
  const Diagnostic& why = rank.unavailable.empty() ? rank.children.unavailable : rank.unavailable;
  entry["children"] = why.empty() ? ChildrenEntry(rank) : Json();
  entry["with_children"] = nullptr;
  if (!why.empty()) {
    entry["children_unavailable"] = Explain(why);
    return;
  }
  Json& both = entry["with_children"] = {{"peak_bytes", rank.peak_with_children}};
  Set(both, "cores", If(rank.length_ns != 0, rank.Cores() + rank.CoresOfChildren()),
      "counters_unavailable", "there is only one reading");
}

Json PoolEntry(const PoolMemory& pool) {
  Json entry{{"framework", pool.framework}, {"device", pool.device},
             {"peak_bytes", pool.peak},     {"peak_at_s", Seconds(pool.peak_ns)},
             {"refusals", pool.refusals},   {"out_of_memory", NameOf(pool.out_of_memory)}};
  constexpr std::string_view kNotGiven = "the framework does not report it";
  Set(entry, "peak_reserved_bytes", pool.peak_reserved, "reserved_unavailable", kNotGiven);
  Set(entry, "limit_bytes", pool.limit, "limit_unavailable", kNotGiven);
  AddLeak(pool.growth, entry);
  if (const std::optional<PoolMemory::Refusal>& last = pool.last_refusal) {
    entry["last_refusal"] = {
        {"at_s", Seconds(last->at_ns)}, {"bytes", last->bytes}, {"held_bytes", last->allocated}};
  }
  return entry;
}

void AddMeasured(const RankMemory& rank, Json& entry) {
  entry.update({{"peak_rss_bytes", rank.peak},
                {"peak_at_s", Seconds(rank.peak_ns)},
                {"mean_rss_bytes", std::round(rank.mean)},
                {"readings", rank.readings}});
  AddGrowth(rank.growth, rank.seconds_left, entry);
  AddLimit(rank.tightest, entry);
  const auto set = [&](const char* key, auto value) {
    Set(entry, key, If(rank.length_ns != 0, value), "counters_unavailable",
        "there is only one reading");
  };
  set("cores", rank.Cores());
  set("minor_faults", rank.counted.minor_faults);
  set("major_faults", rank.counted.major_faults);
  set("preemptions", rank.counted.preemptions);
  entry["out_of_memory"] = NameOf(rank.out_of_memory);
}

void AddFrames(const std::vector<Source>& frames, Json& entry) {
  AddSource(frames.empty() ? Source{} : frames[0], entry);
  if (frames.empty())
    entry["site_unavailable"] = "CUPTI's callbacks were left to the program, or the call has none";
  entry["callers"] = Json::array();
  for (size_t at = 1; at < frames.size(); ++at) entry["callers"].push_back(frames[at].Text());
}

Json HeldEntry(const DeviceMemory::Site& site) {
  Json entry{{"count", site.count}, {"bytes", site.bytes}};
  AddFrames(site.frames, entry);
  return entry;
}

Json DeviceMemoryEntry(const Run& run, const RankTrace& rank, const DeviceMemory& device) {
  Json entry{{"gpus",
              List(rank.activities.devices,
                   [&](const auto& used) { return UuidText(run.devices[used.second].info.uuid); })},
             {"peak_bytes", device.peak},
             {"peak_at_s", Seconds(device.peak_ns)},
             {"mean_bytes", std::round(device.mean)},
             {"allocations", device.allocations},
             {"failures", device.failures},
             {"out_of_memory", NameOf(device.out_of_memory)},
             {"live", List(device.live, HeldEntry)}};
  AddGrowth(device.growth, device.seconds_left, entry);
  Set(entry, "headroom_bytes", device.headroom, "headroom_unavailable",
      "NVML gave no reading of its GPUs");
  if (device.growth.is_leak) entry["growing"] = List(device.growing, HeldEntry);
  if (device.churn) entry["churn"] = HeldEntry(*device.churn);
  if (const std::optional<DeviceMemory::Failure>& failure = device.last_failure) {
    Json& last = entry["last_failure"] = {{"at_s", Seconds(failure->at_ns)},
                                          {"held_bytes", failure->held},
                                          {"live", List(failure->live, HeldEntry)}};
    Set(last, "bytes", failure->bytes, "bytes_unavailable", "only CUPTI's callbacks give it");
    AddFrames(failure->frames, last);
    if (!failure->pool.empty()) {
      last["pool"] = failure->pool;
      last["site_unavailable"] = "the framework's counters have no sites";
    }
  }
  return entry;
}

Json LastCallEntry(const Memory::Call& call) {
  Json entry{{"name", call.function},
             {"begin_s", Seconds(call.begin_ns)},
             {"unfinished", call.unfinished}};
  AddSource(call.source, entry);
  return entry;
}

Json RankMemoryEntry(const Run& run, const Memory& memory, uint32_t index) {
  const RankTrace& trace = run.ranks[index];
  const RankMemory& rank = memory.ranks[index];
  Json entry{{"rank", trace.process.rank},
             {"host", trace.process.host},
             {"peak_rss_bytes", nullptr},
             {"growth_bytes_per_s", nullptr},
             {"leak", nullptr}};
  if (rank.unavailable.empty()) {
    AddMeasured(rank, entry);
  } else {
    entry["unavailable"] = Explain(rank.unavailable);
  }
  AddChildren(rank, entry);
  if (const auto calls = memory.last_calls.find(index); calls != memory.last_calls.end()) {
    entry["last_readings"] = List(rank.last, ReadingEntry);
    entry["last_calls"] = List(calls->second, LastCallEntry);
  }
  const DeviceMemory& device = memory.devices[index];
  entry["device"] = device.unavailable.empty() ? DeviceMemoryEntry(run, trace, device) : Json();
  if (!device.unavailable.empty()) entry["device_unavailable"] = Explain(device.unavailable);
  Set(entry, "pools", If(!device.pools.empty(), List(device.pools, PoolEntry)), "pools_unavailable",
      "no framework was seen to count a pool of GPU memory");
  return entry;
}

Json HostMemoryEntry(const Run& run, const Memory::Host& host) {
  Json entry{{"host", host.name},
             {"ranks", RanksAt(run, host.ranks)},
             {"peak_sum_bytes", host.peak_sum},
             {"mean_bytes", std::round(host.mean)},
             {"imbalance", host.imbalance}};
  Set(entry, "growth_bytes_per_s", host.bytes_per_s, "growth_unavailable", "not enough data");
  AddLimit(host.tightest, entry);
  return entry;
}

Json WholeGpuEntry(const Run& run, const GpuUse& gpu) {
  Json entry{{"uuid", UuidText(gpu.uuid)}, {"host", gpu.host}, {"ranks", RanksAt(run, gpu.ranks)}};
  const auto set = [&](const std::string& key, const GpuUse::Gauge& gauge, const Json& value) {
    Set(entry, key.c_str(), If(gauge.unavailable.empty(), value), (key + "_unavailable").c_str(),
        Explain(gauge.unavailable));
  };
  Json memory{{"total_bytes", gpu.total},
              {"peak_bytes", gpu.total - gpu.Headroom(gpu.memory.peak.bytes)},
              {"peak_at_s", Seconds(gpu.memory.peak.at_ns)},
              {"mean_bytes", std::round(gpu.memory.mean)},
              {"headroom_bytes", gpu.Headroom(gpu.memory.peak.bytes)}};
  Set(memory, "growth_bytes_per_s", If(gpu.growth.unavailable.empty(), gpu.growth.bytes_per_s),
      "growth_unavailable", Explain(gpu.growth.unavailable));
  set("memory", gpu.memory, memory);
  set("utilisation", gpu.busy, {{"mean", gpu.busy.mean / 100}, {"max", gpu.busy.peak.bytes / 100}});
  set("power", gpu.power, {{"mean_w", gpu.power.mean}, {"max_w", gpu.power.peak.bytes}});
  if (gpu.lost_ns) entry["lost_at_s"] = Seconds(*gpu.lost_ns);
  return entry;
}

Json LevelsEntry(const Run& run, const SpanLevels& levels) {
  if (!levels.peak) return {};
  Json entry{{"peak_bytes", std::round(levels.peak->bytes)},
             {"peak_at_s", Seconds(levels.peak->at_ns)},
             {"peak_rank", run.ranks[levels.peak_rank].process.rank},
             {"mean_bytes", std::round(levels.Mean())},
             {"growth_bytes_per_s", levels.BytesPerSecond()},
             {"imbalance", levels.Imbalance()}};
  Set(entry, "headroom_bytes", levels.headroom, "headroom_unavailable",
      "no reading of a limit fell inside it");
  return entry;
}

Json SpanEntry(const Run& run, const SpanMemory& span) {
  Json entry = span.first_step != 0 ? Json{{"step", span.first_step}} : Json{{"name", span.name}};
  entry.update({{"count", span.count},
                {"host", LevelsEntry(run, span.host)},
                {"device", LevelsEntry(run, span.device)}});
  if (!span.host.peak) entry["host_unavailable"] = "no reading fell inside it";
  if (!span.device.peak)
    entry["device_unavailable"] = "no rank was seen to hold GPU memory by then";
  return entry;
}

Json ObjectLeakEntry(const Run& run, const Memory::NamedObjectLeak& leak) {
  Json entry{{"kind", NameOf(leak.kind)},
             {"name", leak.function},
             {"ranks", RanksAt(run, leak.ranks)},
             {"count", leak.count}};
  AddSource(leak.source, entry);
  return entry;
}

}  // namespace

std::string JsonMemory(const Run& run, const Memory& memory,
                       const std::vector<std::string>& warnings) {
  Json json{
      {"schema", kMemorySchema},
      {"run",
       {{"id", run.id},
        {"ranks", run.world_size},
        {"missing_ranks", run.missing_ranks},
        {"warnings", warnings}}},
      {"findings",
       List(MemoryFindings(run, memory),
            [](const MemoryFinding& finding) {
              return Json{{"kind", finding.kind}, {"ranks", finding.ranks}, {"text", finding.text}};
            })},
      {"ranks", Json::array()}};
  for (uint32_t index = 0; index < run.ranks.size(); ++index)
    json["ranks"].push_back(RankMemoryEntry(run, memory, index));
  json["hosts"] = List(memory.hosts, std::bind_front(HostMemoryEntry, std::cref(run)));
  json["gpus"] = List(memory.gpus, std::bind_front(WholeGpuEntry, std::cref(run)));
  Set(json, "imbalance", memory.on_hosts.imbalance, "imbalance_unavailable",
      "no rank was measured");
  Set(json, "device_imbalance", memory.on_devices.imbalance, "device_imbalance_unavailable",
      "no rank was seen to allocate on a GPU");
  json["unfreed"] = List(memory.object_leaks, std::bind_front(ObjectLeakEntry, std::cref(run)));
  json["regions"] = List(memory.regions, std::bind_front(SpanEntry, std::cref(run)));
  Set(json, "steps",
      If(memory.steps_unavailable.empty(),
         List(memory.steps, std::bind_front(SpanEntry, std::cref(run)))),
      "steps_unavailable", Explain(memory.steps_unavailable));
  return Dump(json);
}

}  // namespace libprof
