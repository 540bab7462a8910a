#include "merge/report/finding_formatter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "merge/base/formatter.h"
#include "merge/report/advice.h"
#include "merge/report/diagnostics.h"
#include "merge/report/thread_formatter.h"
#include "merge/report/training.h"

namespace libprof {
namespace {

// Whether some ranks were traced while others were not.
bool LacksPartners(const Run& run) {
  const auto is_paused = [](const RankTrace& rank) { return rank.paused_calls != 0; };
  const auto is_whole = [](const RankTrace& rank) {
    return rank.paused_calls == 0 && !rank.child_of;
  };
  return !run.missing_ranks.empty() || !run.unlisted_ranks.empty() ||
         (std::ranges::any_of(run.ranks, is_paused) && std::ranges::any_of(run.ranks, is_whole));
}

std::string PercentOf(double share) {
  return share < 0.01 ? "under 1%" : fmt::format("{:.0f}%", 100 * share);
}

std::string PartOf(int64_t part, int64_t whole) {
  if (Ratio(part, whole) >= 0.95) return "Nearly all of it";
  return Ratio(part, whole) > 0.5 ? "Most of it" : Share(part, whole) + " of it";
}

std::string Ordinal(uint64_t number) {
  constexpr auto kEndings = std::to_array<std::string_view>({"th", "st", "nd", "rd"});
  const bool is_special = number % 10 < kEndings.size() && number % 100 / 10 != 1;
  return fmt::format("{}{}", Count(number), kEndings.at(is_special ? number % 10 : 0));
}

class FindingFormatter {
 public:
  FindingFormatter(const Run& run, const Analysis& analysis) : run_(run), analysis_(analysis) {}

  std::string Format(const Finding& finding) {
    const std::string share = ShareText(analysis_, finding);
    if (finding.kind == Finding::Kind::kCompilation ||
        (finding.cause == Finding::Cause::kDataLoading && finding.phase))
      return PhaseFindingText(run_, analysis_, finding);
    switch (finding.kind) {
      case Finding::Kind::kLateRank:
      case Finding::Kind::kWaiting:
        return Waiting(finding);
      case Finding::Kind::kSlowRank:
        return Slow(finding, share) + CauseText(finding);
      case Finding::Kind::kPipeline:
        return fmt::format(
            "{} is a pipeline's fill and drain: the ranks wait for their turns, mostly in {}, and "
            "would do so with equal work too.",
            share, Where(finding));
      case Finding::Kind::kSlowRegion:
        return SlowRegion(finding);
      case Finding::Kind::kMpiTime:
        return fmt::format(
            "{} is in {}{}: {}. {} is in {}.", share, analysis_.CallsLabel(),
            LacksPartners(run_) ? "" : " without waiting for a late rank",
            LacksPartners(run_) ? "moving data, or waiting for ranks that were not traced then"
            : analysis_.threads.RanksShareCores()
                ? "the ranks are short of cores, so much of that may be waiting for one"
            : analysis_.has_framework ? "moving data"
                                      : "moving data, or polling",
            PartOf(finding.location_ns, finding.time_ns), Where(finding));
      case Finding::Kind::kGpuWait:
        return fmt::format("{} is the host waiting for its GPU. {} is for {}.", share,
                           PartOf(finding.location_ns, finding.time_ns), Where(finding));
      case Finding::Kind::kWarmUp:
        return WarmUp(finding, share);
      case Finding::Kind::kSlowSteps:
        return SlowSteps(finding, share);
      default:
        return ThreadFindingText(run_, analysis_, finding);
    }
  }

 private:
  std::string Where(const Finding& finding) const {
    return finding.location ? Describe(analysis_.locations[*finding.location]) : "no one place";
  }

  std::string Who(const Finding& finding) const {
    return Ranks(RanksAt(run_, finding.ranks)) +
           (finding.host.empty() ? "" : " of the slow host " + finding.host);
  }

  std::string Delay(const Finding& finding) const {
    if (finding.delay_ns == 0) return "";
    const std::string delay = Duration(finding.delay_ns);
    if (finding.is_master)
      return fmt::format(" The workers queue for this master, which works for {}.", delay);
    if (finding.longest_task_ns != 0) {
      return fmt::format(" One task there takes {}, against {} for its others.",
                         Duration(finding.longest_task_ns), Duration(finding.usual_task_ns));
    }
    return fmt::format(
        " {} {} longer than {}{}.",
        finding.ranks.size() == 1 ? "That rank takes" : "Each of them takes", delay,
        finding.light_ranks.empty() ? "the other ranks" : Ranks(RanksAt(run_, finding.light_ranks)),
        finding.phase ? fmt::format(", mostly in {}", NameOf(*finding.phase)) : "");
  }

  // Where the slow steps are how that delay shows.
  std::string Period(const Finding& finding) const {
    const Steps& steps = analysis_.steps;
    const double ratio = Ratio(steps.outlier_extra_ns, finding.delay_ns);
    if (steps.period == 0 || ratio < 0.7 || ratio > 1.4) return "";
    return fmt::format(" It comes in every {} step.", Ordinal(steps.period));
  }

  std::string Polling() const {
    int64_t all_ns = 0;
    int64_t polling_ns = 0;
    for (const auto& [name, total] : analysis_.functions) {
      AddTime(all_ns, total.wait_ns);
      AddTime(polling_ns, IsPoll(InfoOf(name).role) ? total.wait_ns : 0);
    }
    return polling_ns > all_ns / 2 ? ", mostly in loops of polls, which may also do small work"
                                   : "";
  }

  // Where ranks branch, the stretches that they are compared by may be many.
  std::string WhereLate(const Finding& finding) const {
    if (finding.location_ns == 0 || finding.location_ns > finding.time_ns / 2)
      return Where(finding);
    return fmt::format("several places. The largest, with {}, is {}",
                       Share(finding.location_ns, finding.time_ns), Where(finding));
  }

  std::string Waiting(const Finding& finding) {
    const bool is_first = !std::exchange(told_waiting_, true);
    const int64_t wait_ns = analysis_.UnwantedWaitNs();
    std::string text =
        is_first ? fmt::format("{} is {}waiting{}. {}", ShareText(analysis_, {.time_ns = wait_ns}),
                               analysis_.masters.empty() ? "" : "the workers' ", Polling(),
                               PartOf(finding.time_ns, wait_ns))
                 : fmt::format("Another {} of the waiting", Share(finding.time_ns, wait_ns));
    if (finding.kind == Finding::Kind::kLateRank) {
      text += fmt::format(" begins on {}{}, in {}.{}", Who(finding),
                          finding.moves ? " in turn" : "", WhereLate(finding), Delay(finding));
    } else {
      text +=
          fmt::format(" has no one rank behind it{}. {} begins in {}.",
                      finding.ranks.size() < 2 ? "" : ": the delay moves between " + Who(finding),
                      PartOf(finding.location_ns, finding.time_ns), Where(finding));
    }
    return text + CauseText(finding) + (is_first ? Period(finding) : "");
  }

  std::string Slow(const Finding& finding, const std::string& share) const {
    if (!finding.is_from_totals) {
      return fmt::format(
          "{} is ranks that have finished and wait in MPI_Finalize for {}, which is still in {}.{}",
          share, Who(finding), Where(finding), Delay(finding));
    }
    return fmt::format(
        "{} is lost to imbalance: {} {} up to {} longer than the median rank's {}.{}", share,
        Who(finding), finding.ranks.size() == 1 ? "computes" : "compute",
        Duration(finding.delay_ns), Duration(analysis_.efficiency.median_ns),
        finding.location ? fmt::format(" The difference is largest in {}.", Where(finding)) : "");
  }

  std::string SlowRegion(const Finding& finding) const {
    const UnevenRange& range = analysis_.uneven_ranges[finding.range.value_or(0)];
    if (range.source.line != 0) {
      return fmt::format(
          "The function {} takes {} longer on {} than the median rank's {}, most of all at {}.",
          Shortened(range.name), Duration(range.extra_ns), Who(finding), Duration(range.usual_ns),
          range.source.Line());
    }
    return fmt::format("The range {} takes {} longer on {} than the median rank's {}.",
                       Shortened(range.name), Duration(range.extra_ns), Who(finding),
                       Duration(range.usual_ns));
  }

  std::string WarmUp(const Finding& finding, const std::string& share) const {
    const Steps& steps = analysis_.steps;
    return fmt::format(
        "{} is warm-up: the first {} {} longer than usual. The median step takes {}.{}", share,
        steps.warm_up == 1 ? "step takes" : Count(steps.warm_up) + " steps take",
        Duration(steps.warm_up_extra_ns), Duration(steps.median_ns),
        Extra(finding, steps.of_warm_up));
  }

  std::string SlowSteps(const Finding& finding, const std::string& share) const {
    const Steps& steps = analysis_.steps;
    return fmt::format(
        "{} is the extra time of {}.{} The slowest is step {}, with {} against a median of {}.",
        share,
        steps.period != 0 ? fmt::format("every {} step", Ordinal(steps.period))
                          : Count(steps.outlier_count, "slow step"),
        Extra(finding, steps.of_outliers), steps.outliers.front().step,
        Duration(steps.outliers.front().time_ns), Duration(steps.median_ns));
  }

  std::string Extra(const Finding& finding, const StepExtra& extra) const {
    if (finding.phase) {
      return fmt::format(" Of the extra time, {} is {}.", Duration(finding.phase_ns),
                         NameOf(*finding.phase));
    }
    const std::string text = StepExtraText(run_, extra);
    return text.empty() ? "" : fmt::format(" Of the extra time, {}.", text);
  }

  const Run& run_;
  const Analysis& analysis_;
  bool told_waiting_ = false;
};

// Those that are about what the findings leave out.
std::vector<std::string> CoverageNotes(const Run& run, const Analysis& analysis) {
  std::vector<std::string> notes;
  if (!std::ranges::all_of(run.ranks, &RankTrace::finished)) {
    notes.emplace_back("Calls that never returned are not counted: `prof status` explains those.");
  }
  if (LacksPartners(run)) {
    notes.push_back(fmt::format("Waiting for ranks with no trace counts as time in {}.",
                                analysis.CallsLabel()));
  }
  if (std::ranges::any_of(run.ranks,
                          [](const RankTrace& rank) { return rank.dropped.has_value(); })) {
    // Before format version 4, totals had no sites and so needed no modules.
    const bool has_sites = std::ranges::all_of(run.ranks, [](const RankTrace& rank) {
      return !rank.dropped || rank.dropped->calls == 0 || !rank.dropped->modules.empty();
    });
    notes.push_back(fmt::format(
        "Waiting, steps{} are those of the part of the trace that was kept, which is {} of the "
        "run.",
        has_sites ? " and samples" : ", samples and sites", PercentOf(analysis.analysed_share)));
  }
  if (!analysis.waits_unavailable.empty() && !analysis.findings.empty())
    notes.push_back("Waiting is not known: " + Explain(analysis.waits_unavailable) + ".");
  if (!analysis.masters.empty()) {
    notes.push_back(fmt::format("Tasks are handed out by {}, whose waiting is no fault.",
                                Ranks(RanksAt(run, analysis.masters))));
  }
  std::vector<Diagnostic> caveats = analysis.caveats;
  // Its error is small beside the others', and would be told of most runs.
  std::erase(caveats, Diagnostic{Diagnostic::Code::kReplayedSample});
  if (!caveats.empty() && std::ranges::any_of(analysis.findings, [](const Finding& any) {
        return any.gain_ns.has_value();
      }))
    notes.push_back(fmt::format("The gains are rough: {}.", fmt::join(Explain(caveats), "; ")));
  return notes;
}

}  // namespace

std::vector<std::string> FindingTexts(const Run& run, const Analysis& analysis) {
  FindingFormatter formatter(run, analysis);
  std::vector<std::string> texts;
  texts.reserve(analysis.findings.size());
  for (const Finding& finding : analysis.findings)
    texts.push_back(formatter.Format(finding) + GainText(analysis, finding));
  return texts;
}

std::string ShareText(const Analysis& analysis, const Finding& finding) {
  // The time of a finding is then that in the kept part, and the whole is still the run.
  if (analysis.is_kept_part && !finding.is_from_totals &&
      finding.kind != Finding::Kind::kOutsideMpi)
    return Share(finding.time_ns, analysis.traced_ns) + " of the part that was kept";
  return Share(finding.time_ns, analysis.whole_ns) +
         (analysis.is_narrowed ? " of this part" : " of the run");
}

std::string StepExtraText(const Run& run, const StepExtra& extra) {
  if (extra.function.empty())
    return extra.mpi_share >= 0.5
               ? PercentOf(extra.mpi_share) +
                     (run.IsOfFramework() ? " is in communication" : " is in MPI")
               : "";
  return fmt::format("{} is in {}{}", PercentOf(extra.function_share), Shortened(extra.function),
                     extra.rank ? " on " + Ranks(RanksAt(run, {*extra.rank})) : "");
}

std::string NoFindingText(const Analysis& analysis) {
  if (analysis.analysed_ns < 2 * Finding::kLeastNs) {
    if (analysis.is_kept_part)
      return "Nothing stands out in the totals. Too little was kept to know the waiting.";
    return fmt::format("Only {} of each rank's work {}: too little to judge.",
                       Duration(analysis.analysed_ns),
                       analysis.is_narrowed ? "lies in this part" : "was traced");
  }
  if (analysis.ranks.size() == 1)
    return "Nothing stands out. With one rank there is nobody to wait for.";
  if (!analysis.waits_unavailable.empty())
    return "Nothing stands out, but waiting is not known: " + Explain(analysis.waits_unavailable) +
           ".";
  const std::string_view whole = analysis.is_narrowed ? "this part" : "the run";
  return fmt::format("Nothing stands out. {} of {} is {}waiting for other ranks.",
                     Percent(analysis.UnwantedWaitNs(), analysis.traced_ns),
                     analysis.is_kept_part ? "the part that was kept" : whole,
                     analysis.masters.empty() ? "" : "the workers' ");
}

std::vector<std::string> FindingNotes(const Run& run, const Analysis& analysis) {
  std::vector<std::string> notes = CoverageNotes(run, analysis);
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
