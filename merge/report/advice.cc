#include "merge/report/advice.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/report/diagnostics.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr const char* kLoaderAdvice =
    "Give the DataLoader more workers, or make its samples cheaper to read.";
constexpr const char* kCheckpointAdvice =
    "Save less often, in the background, or a part from each rank.";
constexpr const char* kCompilationAdvice =
    "Keep the compiler's cache between runs, and the inputs' shapes the same between steps.";

// Its threads then wait for the runtime, and not for each other.
bool IsOfTinyRegions(const Analysis& analysis, const Finding& finding) {
  return finding.region && analysis.threads.regions[*finding.region].IsTiny();
}

// The change that was replayed.
std::string_view FixOf(const Analysis& analysis, const Finding& finding) {
  using enum Finding::Kind;
  switch (finding.kind) {
    case kLateRank:
    case kSlowRank:
      if (finding.is_master) return "A master that answered at once";
      if (finding.cause == Finding::Cause::kDataLoading) return "Fixing that";
      return finding.IsWaste() ? "Removing that extra time" : "Balancing this";
    case kWaiting:
      return "Equal work in every step";
    case kPipeline:
      return "Using more blocks";
    case kMpiTime:
      return "Communication that took no time";
    case kGpuWait:
      return "Overlapping the host's work with the GPU's";
    case kBinding:
      return "A core for each thread";
    case kThreadImbalance:
      return IsOfTinyRegions(analysis, finding) ? "Removing that time" : "Balancing the threads";
    case kSerialSection:
      return "Using all threads there";
    default:
      return "Removing that time";
  }
}

// Whether the change is a limit that no program reaches.
bool IsIdeal(const Analysis& analysis, const Finding& finding) {
  using enum Finding::Kind;
  return finding.is_master || IsOfTinyRegions(analysis, finding) ||
         (finding.kind != kLateRank && finding.kind != kSlowRank &&
          finding.kind != kThreadImbalance);
}

std::string LateRankAdvice(const Finding& finding) {
  using enum Finding::Cause;
  if (finding.is_master)
    return "Move that work to the workers, or hand out the next task before doing it.";
  if (finding.longest_task_ns != 0) return "Split the long task, or hand it out first.";
  if (!finding.host.empty()) return "Run without that host, and have it checked.";
  if (finding.phase == Phase::kCheckpoint) return kCheckpointAdvice;
  if (finding.phase == Phase::kCompilation) return kCompilationAdvice;
  if (!finding.cause) return "Compare what the ranks do there, and share it out evenly.";
  switch (*finding.cause) {
    case kIo:
      return "Write less often, from all ranks, or in the background.";
    case kPreempted:
      return "Give each rank a core of its own, and look for other work on its host.";
    case kGc:
      return "Call gc.freeze() after set-up, or collect on all ranks in the same step.";
    case kBlocked:
      return "Find what it sleeps on or waits for there, and share that out or overlap it.";
    case kDataLoading:
      return kLoaderAdvice;
    case kGpu:
    case kCompute:
      break;
  }
  return "Share that work out among the ranks, or make it faster.";
}

}  // namespace

std::string GainText(const Analysis& analysis, const Finding& finding) {
  if (finding.kind == Finding::Kind::kHotspot) return "";
  if (!finding.gain_ns)
    return " What a fix would gain is not known: " + Explain(finding.gain_unavailable) + ".";
  const std::string_view whole = analysis.is_narrowed ? "this part" : "the run";
  const bool is_part = analysis.is_kept_part && !finding.is_from_totals;
  if (Ratio(*finding.gain_ns, is_part ? analysis.analysed_ns : analysis.whole_run_ns) < 0.01)
    return fmt::format(" {} would not shorten {} by itself.", FixOf(analysis, finding), whole);
  if (is_part) {
    return fmt::format(" {} would shorten the part that was kept by {}{}.",
                       FixOf(analysis, finding), IsIdeal(analysis, finding) ? "up to " : "",
                       Duration(*finding.gain_ns));
  }
  return fmt::format(" {} would shorten {} by {}{} ({}).", FixOf(analysis, finding), whole,
                     IsIdeal(analysis, finding) ? "up to " : "",
                     Share(*finding.gain_ns, analysis.whole_run_ns), Duration(*finding.gain_ns));
}

std::string AdviceText(const Analysis& analysis, const Finding& finding) {
  using enum Finding::Kind;
  if ((finding.kind == kWaiting || finding.kind == kMpiTime) && analysis.threads.RanksShareCores())
    return "Give each rank a core of its own, and measure again.";
  switch (finding.kind) {
    case kLateRank:
    case kSlowRank:
      return LateRankAdvice(finding);
    case kDataLoading:
      return kLoaderAdvice;
    case kCompilation:
      return kCompilationAdvice;
    case kWaiting:
      if (finding.cause == Finding::Cause::kGc || finding.cause == Finding::Cause::kDataLoading)
        return LateRankAdvice(finding);
      return "Synchronise less often, or look for noise on the hosts.";
    case kPipeline:
      return "Cut the work into more, smaller blocks, so that each rank starts sooner.";
    case kSlowRegion:
      return "Compare what the ranks do there.";
    case kMpiTime:
      return finding.location && IsPoll(InfoOf(analysis.locations[*finding.location].name).role)
                 ? "Poll less often, or do more work between two polls."
                 : "Send fewer, larger messages, or overlap them with work.";
    case kGpuWait:
      return "Synchronise less often, or make that work faster.";
    case kWarmUp:
      return "Leave those steps out of timings. A longer run pays for them only once.";
    case kSlowSteps:
      if (finding.phase) return LateRankAdvice(finding);
      return analysis.steps.period != 0 ? "Do that work less often, or in the background."
                                        : "Look at one of those steps with --window.";
    case kIo:
      return "Read and write less often, in larger pieces, in binary, or in the background.";
    case kThreadImbalance:
      return IsOfTinyRegions(analysis, finding)
                 ? "Join small parallel regions, or run them on one thread."
                 : "Use a dynamic schedule, or split the work into equal parts.";
    case kSerialSection:
      return "Make that code parallel, or use more ranks with fewer threads.";
    case kOutsideMpi:
      if (analysis.has_framework)
        return "Look at what it imports and loads first, and at how it ends.";
      return "Look at what it loads before MPI starts, and at what it does after MPI ends.";
    case kHotspot:
      if (const std::string& name = finding.functions.front().chain.front();
          !name.starts_with('[') && name.size() <= kCellBytes / 2 && analysis.ranks.size() > 1)
        return fmt::format("See what a faster one would gain: prof whatif --speedup {}",
                           ShellWord(name + "=2"));
      break;
    default:
      break;
  }
  return "";
}

}  // namespace libprof
