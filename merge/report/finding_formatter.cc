#include "merge/report/finding_formatter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "merge/base/words.h"
#include "merge/report/diagnostics.h"
#include "merge/report/thread_words.h"

namespace libprof {
namespace {

std::string PartOf(int64_t part, int64_t whole) {
  if (Ratio(part, whole) >= 0.95) return "Nearly all of it";
  return Ratio(part, whole) > 0.5 ? "Most of it" : Share(part, whole) + " of it";
}

class Formatter {
 public:
  Formatter(const Run& run, const Analysis& analysis) : run_(run), analysis_(analysis) {}

  std::string Tell(const Finding& finding) {
    const std::string share = Share(finding.time_ns, finding.whole_ns);
    const Steps& steps = analysis_.steps;
    switch (finding.kind) {
      case Finding::Kind::kLateRank:
      case Finding::Kind::kWaiting:
        return Waiting(finding) + CauseText(finding);
      case Finding::Kind::kSlowRank:
        return Slow(finding, share) + CauseText(finding);
      case Finding::Kind::kMpiTime:
        return fmt::format(
            "{} of the run is in MPI without waiting for a late rank: moving data, or polling. "
            "{} is in {}.",
            share, PartOf(finding.location_ns, finding.time_ns), Where(finding));
      case Finding::Kind::kGpuWait:
        return fmt::format("For {} of the run the host waits for its GPU. {} is for {}.", share,
                           PartOf(finding.location_ns, finding.time_ns), Where(finding));
      case Finding::Kind::kWarmUp:
        return fmt::format(
            "{} of the run is warm-up: the first {} {} longer than usual. The median step takes "
            "{}.",
            share, steps.warm_up == 1 ? "step takes" : Count(steps.warm_up) + " steps take",
            Duration(steps.warm_up_extra_ns), Duration(steps.median_ns));
      case Finding::Kind::kSlowSteps:
        break;
      default:
        return ThreadFindingText(run_, analysis_, finding);
    }
    return fmt::format(
        "{} of the run is the extra time of {}. The slowest is step {}, with {} against a median "
        "of {}.",
        share, Count(steps.outlier_count, "slow step"), steps.outliers.front().step,
        Duration(steps.outliers.front().time_ns), Duration(steps.median_ns));
  }

 private:
  std::string Where(const Finding& finding) const {
    return finding.location ? Describe(analysis_.locations[*finding.location]) : "no one place";
  }

  std::string Who(const Finding& finding) const {
    return Ranks(RanksAt(run_, finding.ranks)) +
           (finding.host.empty() ? "" : " of the slow host " + finding.host);
  }

  static std::string Delay(const Finding& finding) {
    if (finding.delay_ns == 0) return "";
    return fmt::format(" {} {} longer than the other ranks.",
                       finding.ranks.size() == 1 ? "That rank takes" : "Each of them takes",
                       Duration(finding.delay_ns));
  }

  std::string Waiting(const Finding& finding) {
    std::string text =
        std::exchange(told_waiting_, true)
            ? fmt::format("Another {} of the waiting", Share(finding.time_ns, analysis_.wait_ns))
            : fmt::format("{} of the run is waiting. {}",
                          Share(analysis_.wait_ns, analysis_.traced_ns),
                          PartOf(finding.time_ns, analysis_.wait_ns));
    if (finding.kind == Finding::Kind::kLateRank) {
      return text + fmt::format(" begins on {}{}, in {}.{}", Who(finding),
                                finding.moves ? " in turn" : "", Where(finding), Delay(finding));
    }
    text += fmt::format(" begins in {}.", Where(finding));
    if (finding.ranks.size() < 2) return text + " No rank stands out.";
    return text + fmt::format(" No rank stands out: the delay moves between {}.", Who(finding));
  }

  std::string Slow(const Finding& finding, const std::string& share) const {
    const Efficiency& efficiency = analysis_.efficiency;
    return fmt::format(
        "{} of the run is lost to imbalance: {} {} up to {} longer than the median rank's {}.{}",
        share, Who(finding), finding.ranks.size() == 1 ? "computes" : "compute",
        Duration(efficiency.slow_ranks.front().extra_ns), Duration(efficiency.median_ns),
        finding.location
            ? fmt::format(" {} of that is in {}.", Duration(finding.delay_ns), Where(finding))
            : "");
  }

  const Run& run_;
  const Analysis& analysis_;
  bool told_waiting_ = false;
};

}  // namespace

std::vector<std::string> FindingTexts(const Run& run, const Analysis& analysis) {
  Formatter teller(run, analysis);
  std::vector<std::string> texts;
  texts.reserve(analysis.findings.size());
  for (const Finding& finding : analysis.findings) texts.push_back(teller.Tell(finding));
  return texts;
}

std::string NoFindingText(const Analysis& analysis) {
  const int64_t mean_ns = analysis.traced_ns / std::ssize(analysis.ranks);
  if (mean_ns < 2 * Finding::kLeastNs) {
    return fmt::format("Only {} of each rank's work was traced: too little to judge.",
                       Duration(mean_ns));
  }
  if (analysis.ranks.size() == 1)
    return "Nothing stands out. With one rank there is nobody to wait for.";
  return fmt::format("Nothing stands out. {} of the run is waiting for other ranks.",
                     Percent(analysis.wait_ns, analysis.traced_ns));
}

std::vector<std::string> FindingNotes(const Run& run, const Analysis& analysis) {
  std::vector<std::string> notes;
  if (!std::ranges::all_of(run.ranks, &RankTrace::finished)) {
    notes.emplace_back("Calls that never returned are not counted: `prof status` explains those.");
  }
  if (!run.missing_ranks.empty() || !run.unlisted_ranks.empty()) {
    notes.emplace_back("Waiting for ranks with no trace counts as time in MPI.");
  }
  if (std::ranges::any_of(run.ranks,
                          [](const RankTrace& rank) { return rank.dropped.has_value(); })) {
    // Before format version 4, totals had no sites and so needed no modules.
    const bool has_sites = std::ranges::all_of(run.ranks, [](const RankTrace& rank) {
      return !rank.dropped || rank.dropped->calls == 0 || !rank.dropped->modules.empty();
    });
    notes.push_back(std::string(has_sites ? "Waiting, steps and samples"
                                          : "Waiting, steps, samples and sites") +
                    " are those of the part of the trace that was kept.");
  }
  if (const std::string& denial = analysis.threads.denial; !denial.empty())
    notes.push_back("Some running threads have no functions named: " + WhyNoStack(denial) + ".");
  const auto& functions = analysis.samples.functions;
  if (!functions.empty() && functions.front().name == Source().Function()) {
    notes.emplace_back(
        "Code that is compiled at run time has no names unless its runtime writes them down. "
        "Run Julia with ENABLE_JITPROFILING=1.");
    return notes;
  }
  const auto in_code = std::ranges::find_if(analysis.findings, [&](const Finding& finding) {
    return finding.location &&
           analysis.locations[*finding.location].kind == Location::Kind::kBefore;
  });
  if (in_code == analysis.findings.end()) return notes;
  if (std::ranges::none_of(analysis.threads.ranks, &RankThreads::is_sampled))
    notes.push_back("No function is named: " + WhyNoSamples(analysis.threads.unsampled) + ".");
  if (analysis.locations[in_code->location.value_or(0)].source.line == 0) {
    notes.emplace_back("Source lines need a program built with -g, or its debug package.");
  }
  return notes;
}

std::vector<uint32_t> RanksAt(const Run& run, const std::vector<uint32_t>& indices) {
  std::vector<uint32_t> ranks;
  ranks.reserve(indices.size());
  for (const uint32_t index : indices) ranks.push_back(run.ranks[index].process.rank);
  return ranks;
}

}  // namespace libprof
