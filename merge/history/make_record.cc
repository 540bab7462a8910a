#include "merge/history/make_record.h"

#include <fmt/format.h>

#include "merge/analyse/memory/memory.h"
#include "merge/analyse/summary.h"
#include "merge/base/words.h"
#include "merge/history/timings.h"
#include "merge/report/diagnostics.h"

namespace libprof {
namespace {

constexpr size_t kMaxHosts = 32;
constexpr size_t kMaxSiteTimes = 100;

void AddEnvironment(const Run& run, Record& record) {
  std::set<std::string> hosts;
  std::set<std::string> gpu_names;
  for (const RankTrace& rank : run.ranks) {
    if (hosts.insert(rank.process.host).second && hosts.size() <= kMaxHosts)
      record.hosts.push_back(rank.process.host);
  }
  for (const Device& device : run.devices) gpu_names.insert(device.info.name);
  record.ranks = run.world_size;
  record.nodes = static_cast<uint32_t>(hosts.size());
  record.gpus = static_cast<uint32_t>(run.devices.size());
  record.gpu_names.assign(gpu_names.begin(), gpu_names.end());
}

// A rank's time, as the first of kParts have it.
using HostParts = std::array<int64_t, kHostParts>;

std::optional<HostParts> PartsOfRank(const Summary& summary, uint32_t index) {
  const Summary::Rank& totals = summary.ranks[index];
  const RankAnalysis& rank = summary.analysis.ranks[index];
  const Efficiency& efficiency = summary.analysis.efficiency;
  if (totals.child_of || (!totals.wall_ns && rank.traced_ns == 0)) return std::nullopt;
  int64_t mpi_ns = std::max<int64_t>(totals.mpi_ns - totals.startup_ns, 0);
  int64_t left_ns = rank.traced_ns != 0 ? rank.traced_ns : totals.wall_ns.value_or(0);
  if (rank.compute_ns && !efficiency.of_gpus) {
    mpi_ns = std::min(mpi_ns, efficiency.run_ns - *rank.compute_ns);
    left_ns = *rank.compute_ns + mpi_ns;
  }
  // Threads and streams wait side by side, so each part takes only what is left.
  const auto take = [&](int64_t ns) {
    ns = std::clamp<int64_t>(ns, 0, std::max<int64_t>(left_ns, 0));
    left_ns -= ns;
    return ns;
  };
  const int64_t waiting_ns = take(rank.wait_ns);
  const int64_t transfer_ns = take(mpi_ns - waiting_ns);
  const int64_t gpu_wait_ns = take(rank.gpu_wait_ns);
  return HostParts{left_ns, waiting_ns, transfer_ns, gpu_wait_ns};
}

// Returns each rank's time.
std::vector<std::optional<int64_t>> AddHostParts(const Summary& summary, Record& record) {
  std::vector<std::optional<int64_t>> run_ns(summary.ranks.size());
  std::array<Spread, kHostParts> parts;
  Spread whole;
  Spread working;
  for (uint32_t index = 0; index < run_ns.size(); ++index) {
    const std::optional<HostParts> own = PartsOfRank(summary, index);
    if (!own) continue;
    const auto [compute_ns, waiting_ns, transfer_ns, gpu_wait_ns] = *own;
    for (size_t part = 0; part < kHostParts; ++part) parts.at(part).Add(own->at(part));
    whole.Add(run_ns[index].emplace(compute_ns + waiting_ns + transfer_ns + gpu_wait_ns));
    working.Add(compute_ns + gpu_wait_ns);
  }
  if (whole.count == 0) return run_ns;
  for (size_t part = 0; part < kHostParts; ++part)
    record.measures.emplace(kParts.at(part).key, Seconds(parts.at(part).mean_ns));
  // A rank that ends early waits for the rest.
  record.measures["waiting"] += (static_cast<double>(whole.max_ns) - whole.mean_ns) / 1e9;
  record.measures.emplace(Record::kMaxCompute, Seconds(working.max_ns));
  return run_ns;
}

void AddGpuParts(const GpuSummary& gpu, Record& record) {
  Spread kernels;
  Spread copies;
  for (const std::optional<DeviceTime>& device : gpu.devices) {
    if (!device) continue;
    kernels.Add(device->compute_ns);
    copies.Add(device->copy_ns);
  }
  if (kernels.count == 0) return;
  record.measures["kernels"] = Seconds(kernels.mean_ns);
  record.measures["memory"] = Seconds(copies.mean_ns);
}

void AddPeaks(const Memory& memory, Record& record) {
  if (!memory.on_hosts.measured.empty())
    record.measures.emplace(Record::kPeakResident, memory.ranks[memory.on_hosts.measured[0]].peak);
  if (!memory.on_devices.measured.empty())
    record.measures.emplace(Record::kPeakDevice,
                            memory.devices[memory.on_devices.measured[0]].peak);
}

std::string PartAt(const Location& location) {
  if (location.kind == Location::Kind::kCall) return "transfer";
  if (location.kind != Location::Kind::kKernel) return "compute";
  return location.name == "(copy)" || location.name == "(memset)" ? "memory" : "kernels";
}

void AddSites(const Analysis& analysis, Record& record) {
  const double ranks = 1e9 * static_cast<double>(analysis.ranks.size());
  for (size_t at = 0; at < analysis.locations.size(); ++at) {
    const Location& location = analysis.locations[at];
    if (InfoOf(location.name).IsStartup()) continue;
    const LocationTotal& total = analysis.location_totals[at];
    const auto add = [&](const std::string& part, int64_t ns, int64_t critical_ns) {
      if (ns <= 0 && critical_ns <= 0) return;
      record.sites.push_back(
          {.part = part,
           .text = Describe(location),
           .stem = fmt::format("{} {} {}", static_cast<int>(location.kind),
                               Shortened(location.name), Shortened(location.source.Function())),
           .line = location.source.line,
           .time_s = static_cast<double>(ns) / ranks,
           .critical_s = Seconds(critical_ns)});
    };
    add(PartAt(location), total.own_ns, total.critical_ns);
    add("waiting", total.wait_ns, 0);
  }
  std::ranges::stable_sort(record.sites, std::greater(), [](const SiteTime& site) {
    return std::max(site.time_s, site.critical_s);
  });
  record.sites.resize(std::min(record.sites.size(), kMaxSiteTimes));
}

void AddNotes(const Run& run, const Summary& summary, Record& record) {
  std::set<uint32_t> range_names;
  for (const RankTrace& rank : run.ranks)
    range_names.insert(rank.range_names.begin(), rank.range_names.end());
  const auto note = [&](bool holds, std::string text) {
    if (holds) record.notes.push_back(std::move(text));
  };
  note(std::ranges::any_of(run.ranks,
                           [](const RankTrace& rank) { return rank.dropped.has_value(); }),
       "its trace holds only a part of its events. Steps, regions and waiting are of that part");
  note(std::ranges::any_of(run.ranks, &RankTrace::paused_calls), "its pauses are left out");
  note(!run.unlisted_ranks.empty(), "only some of its ranks were traced");
  note(record.state == Record::kFinished && !summary.complete,
       "some of its events were lost: see `prof report`");
  note(range_names.size() > kMaxTimedRegions,
       fmt::format("only its {} longest regions are kept", kMaxTimedRegions));
}

}  // namespace

Record RecordOfProcess(const ProcessInfo& process) {
  return {.state = std::string(Record::kUnread),
          .name = process.name,
          .tags = ParseTags(process.tags).value_or(Tags{}),
          .invocation = process.invocation.substr(0, process.invocation.find('-')),
          .command = process.command,
          .start_unix_s = static_cast<double>(process.start_unix_ns) / 1e9,
          .commit = process.git_commit,
          .branch = process.git_branch,
          .ranks = process.world_size,
          .mpi_library = process.mpi_library.substr(0, process.mpi_library.find('\n')),
          .libraries = process.libraries};
}

Record MakeRecord(Session& session) {
  const Run& run = session.run();
  Record record = RecordOfProcess(run.ranks.front().process);
  AddEnvironment(run, record);
  record.state = run.missing_ranks.empty() ? Record::kFinished : Record::kUnfinished;
  for (const RankTrace& rank : run.ranks) {
    if (!rank.finished && !rank.child_of) record.state = Record::kUnfinished;
    if (!LifeOf(rank).IsAlive()) continue;
    record.state = Record::kRunning;
    return record;
  }

  const Results& results = session.Analyse({}, /*needs_course=*/!run.devices.empty());
  const Summary& summary = results.summary;
  const Memory memory = session.MeasureMemory();

  std::vector<std::optional<int64_t>> run_ns = AddHostParts(summary, record);
  if (run.ranks.front().process.from_outside) {
    const RankTrace& command = run.ranks.front();
    run_ns[0] =
        command.scale.Time(command.end_ticks) - command.scale.Time(command.process.start.ticks);
  }
  if (run.ranks.front().process.has_window) {
    std::ranges::fill(run_ns, std::nullopt);
    record.notes.emplace_back("--start or --stop left a part out, so it has no time of its own");
  }
  if (summary.activities.gpu) AddGpuParts(*summary.activities.gpu, record);
  AddPeaks(memory, record);
  AddSites(summary.analysis, record);
  AddNotes(run, summary, record);
  record.uses_nccl = summary.activities.nccl.has_value();
  record.timings = MeasureTimings(run, results, run_ns, session.executor());
  session.FinishNames();
  return record;
}

}  // namespace libprof
