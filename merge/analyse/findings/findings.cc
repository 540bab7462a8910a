#include "merge/analyse/findings/findings.h"

#include "merge/analyse/findings/late_ranks.h"
#include "merge/analyse/findings/phase_findings.h"
#include "merge/analyse/findings/thread_findings.h"

namespace libprof {
namespace {

using Kind = Finding::Kind;
using Row = Profile::Row;

constexpr size_t kMaxFindings = 5;

int64_t AllRanksNs(const Efficiency& efficiency) {
  return Scaled(efficiency.run_ns, static_cast<double>(efficiency.compute.count));
}

class FindingSearch {
 public:
  explicit FindingSearch(const Evidence& evidence)
      : evidence_(evidence), profile_(evidence.profile), analysis_(evidence.analysis) {}

  std::vector<Finding> Find() {
    findings_ = FindLateRanks(evidence_);
    FindSlowRegions();
    FindSlowSteps();
    FindInPhases(evidence_, findings_);
    FindMpiTime();
    FindGpuWaits();
    std::ranges::move(FindInThreads(evidence_), std::back_inserter(findings_));
    ShareGain(Finding::Cause::kIo, Kind::kIo);
    ShareGain(Finding::Cause::kPreempted, Kind::kBinding);
    if (analysis_.is_kept_part) DropNegligible();
    std::ranges::stable_sort(findings_, std::greater(), &Finding::gain_ns);
    findings_.resize(std::min(findings_.size(), kMaxFindings));
    if (std::optional<Finding> hotspot = FindHotspot(analysis_)) findings_.push_back(*hotspot);
    return findings_;
  }

 private:
  // A late rank and the finding on its cause have one fix. The first says who waited as well, and
  // so stays first.
  void ShareGain(Finding::Cause cause, Kind kind) {
    const auto own = std::ranges::find(findings_, kind, &Finding::kind);
    if (own == findings_.end()) return;
    for (Finding& late : std::span(findings_.begin(), own)) {
      if (late.cause == cause && late.gain_ns && std::ranges::includes(late.ranks, own->ranks))
        own->gain_ns = late.gain_ns;
    }
  }

  // A kept part can be so short that one time slice of the scheduler is a large share of it. What
  // is that small, and is no share of the run either, says nothing about the run.
  void DropNegligible() {
    constexpr int64_t kLeastInPartNs = 100'000'000;
    const int64_t least_ns =
        std::min(kLeastInPartNs, Scaled(AllRanksNs(analysis_.efficiency), kNamedShare));
    std::erase_if(findings_, [&](const Finding& finding) {
      return !finding.is_from_totals && finding.time_ns < least_ns;
    });
  }

  // With no communication traced, a range that is longer may as well be waiting. The one that
  // differs by the largest factor is the likelier cause.
  void FindSlowRegions() {
    constexpr size_t kMaxRegions = 2;
    std::vector<const UnevenRange*> ranges;
    for (const UnevenRange& range : analysis_.uneven_ranges) {
      if (range.extra_ns >= Finding::kLeastNs &&
          Ratio(range.extra_ns, analysis_.analysed_ns) >= kGeneralShare)
        ranges.push_back(&range);
    }
    std::ranges::stable_sort(ranges, std::greater(), [](const UnevenRange* range) {
      return Ratio(range->extra_ns, range->usual_ns + 1);
    });
    for (const UnevenRange* range : std::span(ranges).first(std::min(ranges.size(), kMaxRegions))) {
      findings_.push_back(
          {.kind = Kind::kSlowRegion,
           .time_ns = Scaled(range->extra_ns, static_cast<double>(range->ranks.size())),
           .ranks = range->ranks,
           .delay_ns = range->extra_ns,
           .gain_unavailable = analysis_.waits_unavailable,
           .range = static_cast<uint32_t>(range - analysis_.uneven_ranges.data())});
    }
  }

  // Unless they are only how a late rank, a pipeline or a lack of cores shows. Steps follow each
  // other, so their extra time is what a fix would gain.
  void FindSlowSteps() {
    int64_t late_ns = 0;
    int64_t turns_ns = 0;
    for (const Finding& finding : findings_)
      AddTime(finding.kind == Kind::kPipeline ? turns_ns : late_ns, finding.time_ns);
    const Steps& steps = analysis_.steps;
    for (const auto& [kind, extra_ns, extra] :
         {std::tuple(Kind::kWarmUp, steps.warm_up_extra_ns, steps.of_warm_up),
          std::tuple(Kind::kSlowSteps, steps.outlier_extra_ns, steps.of_outliers)}) {
      const int64_t explained_ns = late_ns + (extra.mpi_share > 0.5 ? turns_ns : 0);
      const int64_t gain_ns = std::min(extra_ns, analysis_.analysed_ns);
      const int64_t ns = Scaled(analysis_.traced_ns, Ratio(gain_ns, analysis_.analysed_ns));
      const bool lacks_cores =
          kind == Kind::kSlowSteps && steps.period == 0 && analysis_.threads.RanksShareCores();
      if (evidence_.Matters(ns, kGeneralShare) && explained_ns < ns / 3 && !lacks_cores) {
        findings_.push_back({.kind = kind, .time_ns = ns, .gain_ns = gain_ns});
        ExplainStepsByPhase(analysis_, extra_ns, findings_.back());
      }
    }
  }

  template <typename Measure>
  std::optional<Finding> Total(Kind kind, Measure measure, int64_t most_ns) const {
    std::map<uint32_t, int64_t> locations;
    int64_t all_ns = 0;
    for (const Row& row : profile_.rows()) {
      const int64_t ns = evidence_.IsOfProgram(row) ? std::invoke(measure, row) : 0;
      AddTime(all_ns, ns);
      if (ns != 0) AddTime(locations[row.location], ns);
    }
    const int64_t ns = std::min(all_ns, most_ns);
    if (!evidence_.Matters(ns, kGeneralShare)) return std::nullopt;
    const auto& [location, location_ns] =
        *std::ranges::max_element(locations, {}, [](const auto& any) { return any.second; });
    return Finding{.kind = kind,
                   .time_ns = ns,
                   .location = location,
                   .location_ns = Scaled(location_ns, Ratio(ns, all_ns))};
  }

  void FindMpiTime() {
    const auto counts = [&](const Row& row) {
      return row.count != 0 && evidence_.IsOfProgram(row) && analysis_.ranks[row.rank].is_shown;
    };
    std::optional<Finding> finding = Total(
        Kind::kMpiTime, [&](const Row& row) { return counts(row) ? row.own_ns : 0; },
        analysis_.traced_ns - analysis_.wait_ns);
    if (!finding) return;
    evidence_.PredictGain(*finding, {{{.shares = Shares::OfRows(profile_, counts)}}});
    findings_.push_back(*finding);
  }

  // What begins on another rank has been told as waiting for that rank.
  void FindGpuWaits() {
    int64_t ns = 0;
    for (const RankAnalysis& rank : analysis_.ranks) {
      if (rank.is_shown)
        AddTime(ns,
                std::min({rank.gpu_wait_ns, rank.gpu_caused_ns, rank.traced_ns - rank.wait_ns}));
    }
    std::optional<Finding> finding = Total(Kind::kGpuWait, &Row::gpu_caused_ns, ns);
    if (!finding) return;
    evidence_.PredictGain(*finding, {.awaits_gpus = false});
    findings_.push_back(*finding);
  }

  const Evidence& evidence_;
  const Profile& profile_;
  const Analysis& analysis_;
  std::vector<Finding> findings_;
};

// The traced time, widened to hold whatever a finding tells of beyond it.
void SetWhole(Analysis& analysis) {
  analysis.whole_ns = analysis.traced_ns;
  analysis.whole_run_ns = analysis.analysed_ns;
  const Efficiency& efficiency = analysis.efficiency;
  if (analysis.is_kept_part || std::ranges::any_of(analysis.findings, &Finding::is_from_totals)) {
    analysis.whole_run_ns = std::max(analysis.whole_run_ns, efficiency.run_ns);
    analysis.whole_ns = std::max(analysis.whole_ns, AllRanksNs(efficiency));
  }
  for (const Finding& finding : analysis.findings) {
    if (finding.kind != Kind::kOutsideMpi) continue;
    AddTime(analysis.whole_ns, finding.time_ns);
    AddTime(analysis.whole_run_ns, finding.gain_ns.value_or(0));
  }
}

}  // namespace

void MakeFindings(const Profile& profile, const Samples& samples, const Predict& predict,
                  const std::vector<Intervals>& loading, Analysis& analysis) {
  analysis.findings = FindingSearch({profile, samples, analysis, predict, loading}).Find();
  SetWhole(analysis);
}

}  // namespace libprof
