#include "merge/report/diagnostics.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/base/symbols.h"
#include "proto/text.h"
#include "proto/usage.h"

namespace libprof {
namespace {

std::string NvmlText(uint64_t error) {
  switch (error) {
    case 3:
      return "NVML does not support that on this GPU";
    case 4:
      return "NVML gave no permission";
    case 6:
      return "NVML does not know the GPU";
    case 9:
      return "NVML found no driver";
    case GpuReading::kNoLibrary:
      return "libnvidia-ml.so.1 could not be loaded";
    case GpuReading::kNoFunction:
      return "NVML is too old";
    case GpuReading::kLost:
      return "the GPU was lost";
    default:
      return fmt::format("NVML gave error {}", error);
  }
}

std::string DescribeSeen(const LastSeen& seen, bool alone, const Catalog& catalog) {
  const Shape& shape = seen.shape;
  const char* after = catalog.InfoAt(shape.site).is_of_torch ? "after " : "outside MPI after ";
  std::string text = (seen.state == LastSeen::State::kOutside ? after : "in ") +
                     Printable(catalog.FunctionAt(shape.site));
  const Role role = catalog.RoleAt(shape.site);
  if (alone && IsMessage(role) && seen.state == LastSeen::State::kInside && shape.peer >= 0) {
    text += fmt::format(" {} rank {}", role <= Role::kBufferedSend ? "to" : "from", shape.peer);
    if (shape.tag >= 0) text += fmt::format(" with tag {}", shape.tag);
  }
  return text;
}

std::string FirstToStopText(const FirstToStop& first, const Catalog& catalog) {
  if (!first.rank)
    return "the ranks stopped together while they all waited, as when a hung job is cancelled.";
  if (first.certain)
    return fmt::format("rank {} stopped first, {}.", *first.rank, Describe(first, catalog));
  return fmt::format(
      "the ranks stopped together. If the job was not cancelled, rank {} most likely stopped "
      "first, {}.",
      *first.rank, Describe(first, catalog));
}

// Empty if all finished. Like ranks are folded. Those that aborted come first, and then those
// outside MPI, since the others may only have been waiting for them.
std::string LastSeenText(const Run& run, const Summary& summary) {
  constexpr size_t kMaxGroups = 6;
  struct Group {
    LastSeen earliest;
    std::vector<uint32_t> ranks;
  };
  std::vector<Group> groups;
  std::map<std::pair<LastSeen::State, uint32_t>, size_t> indices;
  for (size_t at = 0; at < summary.last_seen.size(); ++at) {
    const LastSeen& seen = summary.last_seen[at];
    if (seen.shape.site == 0) continue;
    const auto [index, added] = indices.try_emplace(
        {seen.state, run.catalog.site(seen.shape.site).function}, groups.size());
    Group& group = added ? groups.emplace_back(Group{seen}) : groups[index->second];
    if (seen.since_ns < group.earliest.since_ns) group.earliest = seen;
    group.ranks.push_back(run.ranks[at].process.rank);
  }
  std::ranges::stable_sort(groups, {}, [](const Group& group) {
    return std::pair(group.earliest.state, group.earliest.since_ns);
  });

  std::string text;
  if (summary.first_to_stop && run.ranks.size() > 1)
    text = FirstToStopText(*summary.first_to_stop, run.catalog);
  if (groups.empty()) return text;
  text += text.empty() ? "when" : "\nWhen";
  text += " last seen, in time from the run's start (`prof status` says more):";
  for (const Group& group : std::span(groups).first(std::min(groups.size(), kMaxGroups))) {
    text += fmt::format("\n  {}: {}, from {}", Ranks(group.ranks),
                        DescribeSeen(group.earliest, group.ranks.size() == 1, run.catalog),
                        Duration(group.earliest.since_ns));
  }
  if (groups.size() > kMaxGroups)
    text += fmt::format("\n  and ranks in {}", Count(groups.size() - kMaxGroups, "other place"));
  return text;
}

std::string CallName(const std::string& function, bool awaits) {
  return awaits ? "the wait for " + function : function;
}

std::string DescribeStretch(const Location& location) {
  const std::string end =
      fmt::format("{} at {}", CallName(location.name, location.awaits), location.source.Text());
  if (!location.after) return "the code before " + end;
  const StretchStart& start = *location.after;
  if (start.call == location.call && !location.awaits)
    return fmt::format("the code between one {} and the next", end);
  const bool in_one_function = start.source.function == location.source.function;
  return fmt::format("the code between {} at {} and {}", CallName(start.name, start.awaits),
                     in_one_function ? start.source.Line() : start.source.Text(), end);
}

}  // namespace

std::string Explain(const Diagnostic& diagnostic) {
  using enum Diagnostic::Code;
  const auto of_memory = [&](const std::string& fault) {
    return fmt::format("the memory of {} {}.", Ranks(diagnostic.ranks), fault);
  };
  constexpr const char* kLeftOut = "the settings left some of its allocations out of the trace";
  constexpr const char* kGap = "its GPU trace has a gap";
  const std::string unsure = "on GPUs may be too high or too low, since ";
  switch (diagnostic.code) {
    case kNone:
    case kQuoted:
      break;
    case kNoCallsSeen:
      return "no call was seen between the start of MPI and its end. If the program makes some, "
             "they reach MPI past the preload: load MPI without RTLD_DEEPBIND, and look its "
             "functions up in the global scope.";
    case kOnlyKernels:
      return "LIBPROF_CUDA=kernels left CUDA's other calls out, so a thread's waits for its GPU "
             "count as time in its own code.";
    case kNoCudaInRun:
      return "no rank was seen to start CUDA";
    case kNoWorkTraced:
      return "neither MPI calls nor work on a GPU were traced";
    case kNoTimeOutsideMpi:
      return "no time was traced outside MPI";
    case kNothingRepeats:
      return "nothing repeats through most of the run. Mark each step with an NVTX range, and name "
             "it with --steps";
    case kNoCommunication:
      return "no communication between the ranks was traced";
    case kJaxHidesCollectives:
      return "JAX hides its collectives, so the time in them was not seen";
    case kOutsideReplay:
      return "this run is replayed in windows, and that time lies outside them. Choose it with "
             "--window";
    case kExtraTimeUnseen:
      return "the extra time that causes it was not seen";
    case kNoFault:
      return "a hotspot is no fault. `prof whatif --speedup` predicts the gain of a faster one";
    case kDynamicSchedule:
      return "tasks are handed out as workers come free, and after a change they would go to other "
             "workers";
    case kUntracedRanks:
      return "some ranks have no trace";
    case kSharedCores:
      return "threads shared cores, so a change to one would change the others' speed";
    case kSeveralCallers:
      return "several threads of a rank communicate, and what they wait for among themselves is "
             "not "
             "traced";
    case kHostsHeldUp:
      return "hosts waited for their GPUs in calls that do not synchronise, and that time counts "
             "as their work";
    case kOneSided:
      return "one-sided communication has dependencies that are not replayed";
    case kReplayedSample:
      return "the run is long, so it rests on a replay of some windows of it";
    case kFewSamples:
      return fmt::format("{} has only {}", diagnostic.detail, Count(diagnostic.count, "sample"));
    case kRanksAsIndependent:
      return "no communication was traced, so the ranks are taken not to wait for each other";
    case kOnlyKeptPart:
      return "it covers only the part of the trace that was kept";
    case kRunsBackwards:
      return fmt::format(
          "the hosts' clocks could not be fully aligned: data still arrives before it was sent, {} "
          "and by up to {}.\nA clock may have jumped, as when a virtual machine is paused or "
          "moved. "
          "If it happens again, profile with LIBPROF_CLOCK=system.",
          Count(diagnostic.count, "time"), Duration(diagnostic.time_ns));
    case kClocksUnlinkedByMpi:
    case kClocksUnlinkedByNccl:
      return fmt::format(
          "the clock of {} is only roughly aligned with that of rank {}: no traced data flowed "
          "both "
          "ways between them.\nDurations are right, but times between those hosts may be off. {} "
          "near the start and one near the end would tie them together.",
          Ranks(diagnostic.ranks), diagnostic.count,
          diagnostic.code == kClocksUnlinkedByMpi
              ? "An MPI_Barrier"
              : "An all-reduce on Gloo, or on NCCL with CUPTI on,");
    case kRunTooShort:
      return "not enough data: the run is shorter than 3 s";
    case kTooFewReadings:
      return "not enough data: there are too few readings. Shorten LIBPROF_MONITOR";
    case kNoCudaInRank:
      return "it was not seen to start CUDA";
    case kAllocationsOff:
      return "LIBPROF_CUDA=kernels left its allocations out";
    case kAllocationsLeftOut:
      return kLeftOut;
    case kGpuTraceHasGap:
      return kGap;
    case kPooled:
      return diagnostic.detail + " keeps GPU memory in a pool, whose counters were not read";
    case kGrowsBesidePool:
      return "what is in use in the pool of " + diagnostic.detail +
             " is steady, but what the rank takes from CUDA grows. That is the pool's cache, or a "
             "leak outside it";
    case kNvmlError:
      return NvmlText(diagnostic.count);
    case kGpuNotRead:
      return "it was not read: LIBPROF_MONITOR was off, or the run was too short";
    case kGpuReadingsDamaged:
      return fmt::format("the readings that {} took of GPUs are damaged.", Ranks(diagnostic.ranks));
    case kLastReadingsLost:
      return of_memory("lacks its last readings, which could not be written");
    case kReadingsDamaged:
      return of_memory("lacks readings that are damaged");
    case kGpuMemoryHasGap:
      return of_memory(unsure + kGap);
    case kGpuMemoryLeftOut:
      return of_memory(unsure + kLeftOut);
    case kMappedMemoryUncounted:
      return of_memory(
          "on GPUs may be too low, since not all that cuMemCreate gave it could be counted");
    case kChildrenUnread:
      return "its children could not be read: the run was too short, `ulimit -v` is under 2 GiB, "
             "or the host denies a thread its own descriptors or /proc";
    case kChildrenNotRecorded:
      return "the release that recorded it did not read a rank's children";
    case kChildrenInRank:
      return "the command was read from outside, so its children are in its own figures";
    case kPoolReadingsDamaged:
      return of_memory("lacks readings of a framework's pool that are damaged");
    case kMemoryNotMeasured:
      return of_memory("was not measured, since " + diagnostic.detail);
  }
  return diagnostic.detail;
}

std::vector<std::string> Explain(const std::vector<Diagnostic>& diagnostics) {
  std::vector<std::string> texts(diagnostics.size());
  std::ranges::transform(diagnostics, texts.begin(),
                         [](const Diagnostic& own) { return Explain(own); });
  return texts;
}

std::vector<std::string> WarningsOf(const Run& run) {
  std::vector<std::string> warnings = run.warnings;
  std::ranges::move(Explain(run.clocks.diagnostics), std::back_inserter(warnings));
  return warnings;
}

std::vector<std::string> WarningsOf(const Run& run, const Summary& summary,
                                    const std::vector<std::string>& of_names) {
  std::vector<std::string> warnings = WarningsOf(run);
  std::ranges::move(Explain(summary.diagnostics), std::back_inserter(warnings));
  if (std::string text = LastSeenText(run, summary); !text.empty())
    warnings.push_back(std::move(text));
  warnings.insert(warnings.end(), of_names.begin(), of_names.end());
  return warnings;
}

std::string Describe(const FirstToStop& first, const Catalog& catalog) {
  std::string where =
      first.where.shape.site != 0 ? DescribeSeen(first.where, true, catalog) : "in no traced call";
  if (first.aborted) where = "in MPI_Abort";
  if (first.exit_status) where += fmt::format(", by exiting with status {}", *first.exit_status);
  return where;
}

std::string Describe(const Location& location) {
  switch (location.kind) {
    case Location::Kind::kCall:
      return fmt::format("{} at {}", CallName(location.name, location.awaits),
                         location.source.Text());
    case Location::Kind::kBefore:
      return DescribeStretch(location);
    case Location::Kind::kKernel:
      if (location.name.starts_with('(') && location.name.ends_with(')') &&
          location.name.find(' ') == std::string::npos) {
        return "GPU work " + location.name;
      }
      return "the kernel " + KernelLabel(location.name);
    case Location::Kind::kProgram:
      return "the host's code";
    case Location::Kind::kIdle:
      return "the GPU's time between kernels";
    case Location::Kind::kUntraced:
      break;
  }
  return "time that was not traced";
}

}  // namespace libprof
