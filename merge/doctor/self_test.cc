#include "merge/doctor/self_test.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/api/session.h"
#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/doctor/child.h"
#include "merge/doctor/workload.h"
#include "merge/match/launches.h"
#include "merge/read/locate.h"
#include "merge/report/diagnostics.h"
#include "proto/settings.h"

namespace libprof::doctor {
namespace {

using State = Finding::State;

// CUPTI interpolates the GPU's times onto the host's clock.
constexpr int64_t kClockErrorNs = 50'000;

Finding Check(std::string subject, bool holds, std::string text) {
  return {std::move(subject), holds ? State::kGood : State::kFailed, std::move(text)};
}

Finding Counted(std::string subject, uint64_t found, uint64_t known, std::string_view what) {
  return Check(std::move(subject), found == known, fmt::format("{} of {} {}", found, known, what));
}

// What the workload did before it started NCCL, which makes copies and memsets of its own.
struct Seen {
  uint64_t kernels = 0;
  uint64_t graph_kernels = 0;
  uint64_t launched = 0;
  uint64_t in_order = 0;
  std::set<Direction> copies;
  uint64_t memsets = 0;
  uint64_t allocations = 0;
  uint64_t releases = 0;
};

void NoteMemory(const ActivityShape::Numbers& shape, Seen& seen) {
  if (shape.kind == ActivityKind::kCopy) seen.copies.insert(static_cast<Direction>(shape.variant));
  seen.memsets += shape.kind == ActivityKind::kSet ? 1 : 0;
  seen.allocations += shape.kind == ActivityKind::kAllocation ? 1 : 0;
  seen.releases += shape.kind == ActivityKind::kRelease ? 1 : 0;
}

Seen Look(const Run& run) {
  Seen seen;
  ReadContext context(run.catalog);
  std::vector<int64_t> unawaited_ends_ns;
  for (LaunchJoiner joiner(run.ranks.front(), context); joiner.Next() && seen.releases == 0;) {
    const JoinedActivity& own = joiner.activity();
    const ActivityShape::Numbers& shape = own.shape;
    const std::string& name = context.catalog.text(own.name);
    if (name == kKernelName && shape.grid == std::array{kBlocks, 1U, 1U} &&
        shape.block == std::array{kThreads, 1U, 1U} && shape.registers != 0) {
      ++(shape.graph != 0 ? seen.graph_kernels : seen.kernels);
      if (!own.call) continue;
      ++seen.launched;
      if (own.begin_ns + kClockErrorNs >= own.call->begin_ns)
        unawaited_ends_ns.push_back(own.end_ns);
    } else if (name == "cuMemsetD32_v2") {  // The first call after the wait for the kernels.
      seen.in_order = std::ranges::count_if(unawaited_ends_ns, [&](int64_t end_ns) {
        return end_ns <= own.begin_ns + kClockErrorNs;
      });
    } else if (shape.bytes == kBytes) {
      NoteMemory(shape, seen);
    }
  }
  return seen;
}

void CheckNccl(const ActivitySummary& summary, uint64_t gpus, std::vector<Finding>& findings) {
  if (gpus == 0) {
    findings.push_back({"NCCL", State::kSkipped, "libnccl.so.2 was not found"});
    return;
  }
  const char* function = gpus == 1 ? "ncclSend" : "ncclAllReduce";
  const auto calls = std::ranges::find(summary.regions, function, &ActivitySummary::Region::name);
  findings.push_back(Counted("NCCL ranges", calls != summary.regions.end() ? calls->count : 0,
                             gpus * kOperations, fmt::format("calls of {}", function)));
  const NcclSummary nccl = summary.nccl.value_or(NcclSummary{});
  const bool sized = nccl.rows.size() == 1 && nccl.rows.front().all.bytes == kOperations * kBytes;
  findings.push_back(Counted("NCCL operations", sized ? nccl.matched : 0, kOperations,
                             gpus == 1 ? "messages to itself matched, with their size"
                                       : "matched between two GPUs, with their size"));
  findings.push_back(Counted("NCCL kernels",
                             sized && nccl.without_kernel == 0 ? nccl.rows.front().timed.count : 0,
                             kOperations, "tied to their kernels"));
}

}  // namespace

std::vector<Finding> RunSelfTest() {
  const TrialRun trial("gpu", {{kGraphsSetting.variable, "nodes"}, {kCudaSetting.variable, "all"}});
  const Outcome& outcome = trial.outcome();
  std::vector<Finding> findings{Check(
      "results", outcome.succeeded, outcome.succeeded ? "right under the profiler" : outcome.text)};
  if (!outcome.succeeded) return findings;

  std::optional<Session> session;
  try {
    session.emplace(LocateRun({trial.folder()}), ReadOptions{.uses_cache = false});
  } catch (const Error&) {
    findings.push_back({"trace", State::kFailed, "the driver did not load libprof"});
    return findings;
  }
  const Run& run = session->run();
  const Summary& summary = session->Analyse({}).summary;
  if (!summary.activities.gpu) {
    findings.push_back({"trace", State::kFailed, Explain(summary.activities.gpu_unavailable)});
    return findings;
  }
  findings.push_back(Check("trace", summary.complete,
                           summary.complete
                               ? "complete"
                               : fmt::format("{}", fmt::join(WarningsOf(run, summary, {}), "\n"))));
  const bool identified = !run.devices.empty() && run.devices.front().info.uuid.size() == 16;
  findings.push_back(
      Check("device", identified, identified ? "known by its UUID" : "it has no UUID"));

  const Seen seen = Look(run);
  constexpr uint64_t kInGraphs = uint64_t{kGraphKernels} * kGraphLaunches;
  findings.push_back(
      Counted("kernels", seen.kernels, kLaunches, "with their name, grid and block"));
  findings.push_back(Counted("graphs", seen.graph_kernels, kInGraphs, "kernels"));
  findings.push_back(
      Counted("launches", seen.launched, kLaunches + kInGraphs, "joined to their calls"));
  findings.push_back(Counted(
      "clock", seen.in_order, kLaunches + kInGraphs,
      fmt::format("between their launch and its wait, to within {}", Duration(kClockErrorNs))));
  findings.push_back(Counted("copies", seen.copies.size(), 3, "directions"));
  findings.push_back(Counted("memsets", seen.memsets, 1, "with their size"));
  findings.push_back(
      Counted("memory", seen.allocations + seen.releases, 3, "allocations and releases"));
  CheckNccl(summary.activities, std::stoul(outcome.text), findings);
  return findings;
}

}  // namespace libprof::doctor
