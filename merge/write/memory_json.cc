#include "merge/write/finding_words.h"
#include "merge/write/memory.h"
#include "merge/write/report_json.h"

namespace libprof {
namespace {

constexpr int kSchema = 1;

Json ReadingEntry(const Usage::Reading& reading) {
  Json entry{{"at_s", Seconds(reading.at_ns)}, {"rss_bytes", reading.resident}};
  const auto set = [&](const std::string& name, uint64_t bytes, std::string_view reason) {
    Set(entry, (name + "_bytes").c_str(), If(bytes != kNoReading, bytes),
        (name + "_unavailable").c_str(), reason);
  };
  set("address_space", reading.address_space, "the kernel did not give it");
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

void AddMeasured(const RankMemory& rank, Json& entry) {
  constexpr auto kVerdicts =
      std::to_array<std::string_view>({"no", "possibly", "probably", "certainly"});
  const bool judged = rank.growth.unavailable.empty();
  entry.update({{"peak_rss_bytes", rank.peak},
                {"peak_at_s", Seconds(rank.peak_ns)},
                {"mean_rss_bytes", std::round(rank.mean)},
                {"readings", rank.readings}});
  Set(entry, "growth_bytes_per_s", If(judged, rank.growth.bytes_per_s), "leak_unavailable",
      rank.growth.unavailable);
  Set(entry, "leak", If(judged, rank.growth.is_leak), "leak_unavailable", rank.growth.unavailable);
  if (rank.seconds_left) entry["time_left_s"] = *rank.seconds_left;
  AddLimit(rank.tightest, entry);
  const auto set = [&](const char* key, auto value) {
    Set(entry, key, If(rank.length_ns != 0, value), "counters_unavailable",
        "there is only one reading");
  };
  set("cores", rank.Cores());
  set("minor_faults", rank.counted.minor_faults);
  set("major_faults", rank.counted.major_faults);
  set("preemptions", rank.counted.preemptions);
  entry["out_of_memory"] = kVerdicts.at(static_cast<size_t>(rank.out_of_memory));
  if (rank.out_of_memory != RankMemory::OutOfMemory::kNo)
    entry["last_readings"] = List(rank.last, ReadingEntry);
}

Json RankEntry(const ProcessInfo& process, const RankMemory& rank) {
  Json entry{{"rank", process.rank},
             {"host", process.host},
             {"peak_rss_bytes", nullptr},
             {"growth_bytes_per_s", nullptr},
             {"leak", nullptr}};
  if (rank.unavailable.empty()) {
    AddMeasured(rank, entry);
  } else {
    entry["unavailable"] = rank.unavailable;
  }
  entry.update({{"device", nullptr}, {"device_unavailable", "GPU memory is not monitored"}});
  return entry;
}

}  // namespace

std::string JsonMemory(const Run& run, const Memory& memory,
                       const std::vector<std::string>& warnings) {
  Json json{
      {"schema", kSchema},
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
  for (size_t at = 0; at < run.ranks.size(); ++at) {
    json["ranks"].push_back(RankEntry(run.ranks[at].process, memory.ranks[at]));
  }
  json["hosts"] = List(memory.hosts, [&](const Memory::Host& host) {
    Json entry{{"host", host.name},
               {"ranks", RanksAt(run, host.ranks)},
               {"peak_sum_bytes", host.peak_sum}};
    AddLimit(host.tightest, entry);
    return entry;
  });
  Set(json, "imbalance", memory.imbalance, "imbalance_unavailable", "no rank was measured");
  return Dump(json);
}

}  // namespace libprof
