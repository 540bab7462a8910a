#include "merge/history/make_record.h"

#include <fmt/format.h>

#include "merge/analyse/memory/memory.h"
#include "merge/analyse/summary.h"
#include "merge/base/formatter.h"
#include "merge/history/timings.h"
#include "merge/read/compilations.h"
#include "merge/report/diagnostics.h"

namespace libprof {
namespace {

constexpr size_t kMaxHosts = 32;
constexpr size_t kMaxSiteTimes = 100;
// Stored notes are recognised by this.
constexpr std::string_view kOnlyAPart = "its trace holds only a part of its events";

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

struct RankParts {
  std::array<int64_t, kHostParts> parts{};  // As the first of kParts.
  int64_t in_calls_ns = 0;
};

// A rank's time ends where it calls MPI_Finalize, so `idle_ns`, its wait there, is no part of it.
std::optional<RankParts> PartsOfRank(const Summary& summary, uint32_t index, int64_t idle_ns) {
  const Analysis& analysis = summary.analysis;
  const Summary::Rank& totals = summary.ranks[index];
  const RankAnalysis& rank = analysis.ranks[index];
  if (totals.child_of || (totals.wall_ns.value_or(0) == 0 && rank.traced_ns == 0))
    return std::nullopt;
  const int64_t working_ns = totals.WorkingNs();
  int64_t in_calls_ns = std::max<int64_t>(totals.WorkingMpiNs(), 0);
  int64_t left_ns = rank.traced_ns - idle_ns;
  if (rank.traced_ns == 0 || analysis.is_kept_part) left_ns = std::max(left_ns, working_ns);
  int64_t mpi_ns = in_calls_ns;
  if (rank.compute_ns && !analysis.efficiency.of_gpus) {
    // What is neither computing nor in a call was spent waiting between polls.
    const int64_t between_ns =
        std::min(left_ns - *rank.compute_ns - in_calls_ns, rank.main_wait_ns - idle_ns);
    mpi_ns = std::min(in_calls_ns + std::max<int64_t>(between_ns, 0),
                      analysis.efficiency.run_ns - *rank.compute_ns);
    left_ns = *rank.compute_ns + mpi_ns;
  }
  in_calls_ns = std::max<int64_t>(std::min({in_calls_ns, mpi_ns, left_ns}), 0);
  // Threads and streams wait side by side, so each part takes only what is left.
  const auto take = [&](int64_t ns) {
    ns = std::clamp<int64_t>(ns, 0, std::max<int64_t>(left_ns, 0));
    left_ns -= ns;
    return ns;
  };
  const int64_t waiting_ns = take(rank.wait_ns - idle_ns);
  const int64_t transfer_ns = take(mpi_ns - waiting_ns);
  const int64_t gpu_wait_ns = take(rank.gpu_wait_ns);
  return RankParts{{left_ns, waiting_ns, transfer_ns, gpu_wait_ns}, in_calls_ns};
}

// Returns each rank's time.
std::vector<std::optional<int64_t>> AddHostParts(const Summary& summary, Record& record) {
  std::vector<int64_t> idle_ns(summary.ranks.size());
  for (const WaitTotal& wait : summary.analysis.waits) {
    if (wait.kind == WaitKind::kFinalize) AddTime(idle_ns[wait.rank], wait.time_ns);
  }
  std::vector<std::optional<int64_t>> run_ns(summary.ranks.size());
  std::array<Spread, kHostParts> parts;
  Spread whole;
  Spread working;
  Spread in_calls;
  for (uint32_t index = 0; index < run_ns.size(); ++index) {
    const std::optional<RankParts> own = PartsOfRank(summary, index, idle_ns[index]);
    if (!own) continue;
    const auto [compute_ns, waiting_ns, transfer_ns, gpu_wait_ns] = own->parts;
    for (size_t part = 0; part < kHostParts; ++part) parts.at(part).Add(own->parts.at(part));
    whole.Add(run_ns[index].emplace(compute_ns + waiting_ns + transfer_ns + gpu_wait_ns));
    working.Add(compute_ns + gpu_wait_ns);
    in_calls.Add(own->in_calls_ns);
  }
  if (whole.count == 0) return run_ns;
  for (size_t part = 0; part < kHostParts; ++part)
    record.measures.emplace(kParts.at(part).key, Seconds(parts.at(part).mean_ns));
  // A rank that ends early waits for the rest.
  record.measures["waiting"] += (static_cast<double>(whole.max_ns) - whole.mean_ns) / 1e9;
  record.measures.emplace(Record::kMaxCompute, Seconds(working.max_ns));
  record.measures.emplace(kInMpi.key, Seconds(in_calls.mean_ns));
  if (const Efficiency& efficiency = summary.analysis.efficiency; efficiency.ideal_ns) {
    const int64_t gain_ns = std::max<int64_t>(efficiency.run_ns - *efficiency.ideal_ns, 0);
    record.measures.emplace(Record::kIdeal,
                            Seconds(std::max(whole.max_ns - gain_ns, working.max_ns)));
  }
  return run_ns;
}

void MarkUnknown(std::initializer_list<std::string_view> keys, std::string_view reason,
                 Record& record) {
  for (const std::string_view key : keys) {
    record.measures.erase(std::string(key));
    record.unknown.emplace(key, reason);
  }
}

void MarkUnknownPastLimit(Record& record) {
  constexpr std::string_view kReason =
      "its trace holds only a part of its events (past --limit, or in summary mode)";
  MarkUnknown({"waiting", "transfer", Record::kIdeal, Record::kCriticalPath, Record::kCodeSites},
              kReason, record);
  // Computing is what the waits for GPUs leave.
  if (record.gpus != 0) MarkUnknown({"compute", "gpu_wait", Record::kMaxCompute}, kReason, record);
}

void MarkWaitsUnknown(const Diagnostic& why, Record& record) {
  MarkUnknown({"waiting", "transfer", Record::kIdeal, Record::kCriticalPath, Record::kMaxCompute},
              Explain(why), record);
}

void MarkUnseenUnknown(const Analysis& analysis, Record& record) {
  if (!analysis.waits_unavailable.empty()) MarkWaitsUnknown(analysis.waits_unavailable, record);
  if (analysis.is_kept_part) MarkUnknownPastLimit(record);
  if (!analysis.efficiency.unavailable.empty())
    MarkUnknown({Record::kIdeal}, Explain(analysis.efficiency.unavailable), record);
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
    record.measures.emplace(Record::kPeakResident,
                            memory.ranks[memory.on_hosts.measured[0]].peak_with_children);
  if (!memory.on_devices.measured.empty())
    record.measures.emplace(Record::kPeakDevice,
                            memory.devices[memory.on_devices.measured[0]].peak);
}

std::string PartAt(const Location& location) {
  if (location.kind == Location::Kind::kCall) return "transfer";
  if (location.kind != Location::Kind::kKernel) return "compute";
  return location.name == "(copy)" || location.name == "(memset)" ? "memory" : "kernels";
}

// The code before a call is one entry whatever call it follows, so that its key is the same in
// every run and release. Sections are not the same, and are pooled only when runs are compared.
struct PlaceTotal {
  LocationTotal total;
  std::string section;
};

std::string PlaceText(const Analysis& analysis, uint32_t at) {
  const Location& location = analysis.locations[at];
  return location.kind == Location::Kind::kBefore
             ? "the code before " + Describe(analysis.locations[location.call])
             : Describe(location);
}

// By a location of each.
std::map<uint32_t, PlaceTotal> FindPlaces(const Analysis& analysis) {
  std::map<uint32_t, PlaceTotal> places;
  std::map<uint32_t, uint32_t> by_call;
  std::map<uint32_t, std::set<uint32_t>> sections;
  for (uint32_t at = 0; at < analysis.locations.size(); ++at) {
    const Location& location = analysis.locations[at];
    const LocationTotal& own = analysis.location_totals[at];
    if (InfoOf(location.name).IsStartup() || (own.own_ns | own.wait_ns | own.critical_ns) == 0)
      continue;
    const bool is_stretch = location.kind == Location::Kind::kBefore;
    const uint32_t first = is_stretch ? by_call.try_emplace(location.call, at).first->second : at;
    LocationTotal& total = places[first].total;
    AddTime(total.own_ns, own.own_ns);
    AddTime(total.wait_ns, own.wait_ns);
    AddTime(total.critical_ns, own.critical_ns);
    if (is_stretch) sections[own.section].insert(first);
  }
  for (const auto& [section, members] : sections) {
    if (members.size() < 2) continue;
    std::set<std::string> texts;
    for (const uint32_t at : members) texts.insert(PlaceText(analysis, at));
    for (const uint32_t at : members) places[at].section = *texts.begin();
  }
  return places;
}

void AddSites(const Analysis& analysis, Record& record) {
  const double ranks = 1e9 * static_cast<double>(analysis.ranks.size());
  const auto add = [&](uint32_t at, std::string_view part, int64_t ns, int64_t critical_ns,
                       const std::string& section) {
    const Location& location = analysis.locations[at];
    if ((ns <= 0 && critical_ns <= 0) || location.IsStartup()) return;
    record.sites.push_back(
        {.part = std::string(part),
         .text = PlaceText(analysis, at),
         .stem = fmt::format("{} {} {}", static_cast<int>(location.kind), Shortened(location.name),
                             Shortened(location.source.Function())),
         .line = location.source.line,
         .time_s = static_cast<double>(ns) / ranks,
         .critical_s = Seconds(critical_ns),
         .section = section});
  };
  const bool knows_waits = !analysis.is_kept_part && analysis.waits_unavailable.empty();
  if (!knows_waits) {
    for (const CallTotal& call : analysis.sites)
      add(call.location, kInMpi.key, call.time_ns, 0, "");
  }
  for (const auto& [at, place] : FindPlaces(analysis)) {
    const Location& location = analysis.locations[at];
    if (knows_waits) {
      add(at, PartAt(location), place.total.own_ns, place.total.critical_ns, place.section);
      add(at, "waiting", place.total.wait_ns, 0, "");
    } else if (!analysis.is_kept_part && location.kind != Location::Kind::kCall) {
      add(at, PartAt(location), place.total.own_ns, 0, place.section);
    }
  }
  std::ranges::stable_sort(record.sites, std::greater(), [](const SiteTime& site) {
    return std::max(site.time_s, site.critical_s);
  });
  record.sites.resize(std::min(record.sites.size(), kMaxSiteTimes));
}

// A function that was compiled for several shapes has the largest of each figure.
void AddCompilations(const Run& run, Record& record) {
  std::vector<std::string> damaged;
  for (const Compilation& compilation : ReadCompilations(run, damaged)) {
    const auto timed = std::ranges::find_if(record.timings, [&](const Timed& any) {
      return any.kind == Timed::kRegion && any.name == compilation.name;
    });
    if (timed == record.timings.end()) continue;
    const auto raise = [&](const char* key, double value) {
      timed->compiled[key] = std::max(timed->compiled[key], value);
    };
    raise(Timed::kCompileTime, compilation.time_s);
    for (size_t at = 0; at < kCompiledSizeNames.size(); ++at) {
      if (const std::optional<uint64_t> bytes = compilation.sizes.at(at))
        raise(kCompiledSizeNames.at(at), static_cast<double>(*bytes));
    }
  }
  if (!damaged.empty()) record.notes.emplace_back("a file in its folder `compilations` is damaged");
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
       fmt::format("{}. Steps and regions are of that part", kOnlyAPart));
  note(std::ranges::any_of(run.ranks, &RankTrace::paused_calls) || run.HasPauses(),
       "its pauses are left out");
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

void UpdateEarlierRecord(Record& record) {
  if (std::ranges::any_of(record.notes,
                          [](const std::string& note) { return note.starts_with(kOnlyAPart); }))
    MarkUnknownPastLimit(record);
  if (record.ranks > 1 && record.mpi_library.empty() && !record.uses_nccl)
    MarkWaitsUnknown({Diagnostic::Code::kNoCommunication}, record);
  MarkUnknown({kInMpi.key, Record::kIdeal}, "its summary is from an earlier release", record);
}

Record MakeRecord(Session& session) {
  const Run& run = session.run();
  Record record = RecordOfProcess(run.ranks.front().process);
  AddEnvironment(run, record);
  record.state = run.missing_ranks.empty() ? Record::kFinished : Record::kUnfinished;
  for (const RankTrace& rank : run.ranks) {
    if (!rank.finished && !rank.child_of) record.state = Record::kUnfinished;
    if (rank.failure_status != 0 && record.state == Record::kFinished)
      record.state = Record::kFailed;
    if (!LivenessOf(rank).IsAlive()) continue;
    record.state = Record::kRunning;
    return record;
  }

  const Results& results = session.Analyse({}, /*needs_sequences=*/!run.devices.empty());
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
  MarkUnseenUnknown(summary.analysis, record);
  record.uses_nccl = summary.activities.nccl.has_value();
  record.timings = MeasureTimings(run, results, run_ns, session.executor());
  AddCompilations(run, record);
  session.FinishNames();
  return record;
}

}  // namespace libprof
