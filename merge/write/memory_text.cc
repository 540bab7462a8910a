#include "merge/write/memory.h"
#include "merge/write/report_text.h"
#include "proto/text.h"

namespace libprof {
namespace {

using Row = std::vector<std::string>;

std::string Known(uint64_t bytes) { return bytes != kNoReading ? Size(bytes) : "-"; }

std::string Rate(const Growth& growth) {
  if (!growth.unavailable.empty()) return "-";
  return fmt::format("{}{}/s", growth.bytes_per_s < 0 ? "-" : "",
                     Size(static_cast<uint64_t>(std::abs(growth.bytes_per_s))));
}

std::string Headroom(const std::optional<Pressure>& pressure) {
  return pressure ? Size(pressure->Headroom()) : "-";
}

std::string Findings(const Memory& memory, const std::vector<MemoryFinding>& findings) {
  std::string text = "\nFindings\n";
  for (size_t at = 0; at < std::min(findings.size(), kMaxRows); ++at) {
    text += Wrapped(fmt::format("  {}. ", at + 1), findings[at].text);
  }
  if (findings.size() > kMaxRows) text += "  and more (--json has all)\n";
  const auto unjudged = std::ranges::find_if(memory.measured, [&](uint32_t index) {
    return !memory.ranks[index].growth.unavailable.empty();
  });
  if (unjudged != memory.measured.end()) {
    return text +
           Wrapped("  ", "On leaks there is " + memory.ranks[*unjudged].growth.unavailable + ".");
  }
  return findings.empty() ? text + "  No leak, and no rank stands out.\n" : text;
}

std::string LastReadings(const Run& run, const Memory& memory, const MemoryFinding& finding) {
  const RankMemory& rank =
      memory.ranks[run.Find(static_cast<int32_t>(finding.ranks[0])).value_or(0)];
  return Section(fmt::format("The last readings of rank {} (`prof status` has its last call)",
                             finding.ranks[0]),
                 {">>>>>", {"at", "resident", "address space", "cgroup", "host available"}},
                 rank.last, [](const Usage::Reading& reading) {
                   return Row{fmt::format("{:.1f} s", static_cast<double>(reading.at_ns) / 1e9),
                              Size(reading.resident), Known(reading.address_space),
                              Known(reading.group_used), Known(reading.host_available)};
                 });
}

}  // namespace

std::string TextMemory(const Run& run, const Memory& memory) {
  const std::string heading =
      fmt::format("Run {}: {}\n", Printable(run.id), Count(run.world_size, "rank"));
  if (memory.measured.empty()) return heading + "\nMemory was not measured.\n";
  const std::vector<MemoryFinding> findings = MemoryFindings(run, memory);
  const bool ran_out = !findings.empty() && findings[0].kind == "out_of_memory";
  return heading + Findings(memory, findings) +
         (ran_out ? LastReadings(run, memory, findings[0]) : "") +
         Section(
             fmt::format("Resident memory; the highest peak is {:.2f} times the mean",
                         memory.imbalance.value_or(1)),
             {"><>>>>>>>",
              {"rank", "host", "peak", "at", "mean", "growth", "headroom", "cores", "faults/s"}},
             memory.measured,
             [&](uint32_t index) {
               const RankMemory& rank = memory.ranks[index];
               const ProcessInfo& process = run.ranks[index].process;
               const bool timed = rank.length_ns != 0;
               const uint64_t faults = rank.counted.minor_faults + rank.counted.major_faults;
               return Row{std::to_string(process.rank),
                          process.host,
                          Size(rank.peak),
                          Duration(rank.peak_ns),
                          Size(static_cast<uint64_t>(rank.mean)),
                          Rate(rank.growth),
                          Headroom(rank.tightest),
                          timed ? fmt::format("{:.2f}", rank.Cores()) : "-",
                          timed ? fmt::format("{:.0f}", rank.PerSecond(faults)) : "-"};
             }) +
         Section("Hosts", {"<>>><", {"host", "ranks", "sum of peaks", "least headroom", "under"}},
                 memory.hosts, [](const Memory::Host& host) {
                   return Row{host.name, Count(host.ranks.size()), Size(host.peak_sum),
                              Headroom(host.tightest),
                              host.tightest
                                  ? fmt::format("{} of {}", WordsFor(host.tightest->limit),
                                                Size(host.tightest->most))
                                  : "no known limit"};
                 });
}

}  // namespace libprof
