#include "merge/analyse/findings/slow_ranks.h"

#include "merge/analyse/findings/extra_time.h"
#include "merge/analyse/findings/phase_findings.h"

namespace libprof {
namespace {

// Places the finding in the section where its ranks have the most extra time.
void PlaceByTotals(const Evidence& evidence, const SectionTimes& section_times, Finding& finding) {
  std::pair<int64_t, uint32_t> most{0, 0};
  const std::vector<uint32_t> sections = section_times.OfWork();
  for (const uint32_t section : sections) {
    int64_t ns = 0;
    for (const Profile::Row* row : section_times.rows().at(section))
      AddTime(ns, Has(finding.ranks, row->rank) ? row->own_ns : 0);
    if (ns > finding.delay_ns / 4)
      most = std::max(
          most,
          std::pair(section_times.Extra(section_times.TimesIn({section}), finding.ranks), section));
  }
  if (most.first > 0)
    finding.location = section_times.MainRow({most.second}, finding.ranks)->location;
  ExplainExtraTime(evidence.profile, evidence.samples, sections,
                   section_times.OthersThan(finding.ranks), finding);
  ExplainByPhase(evidence.analysis, section_times.OthersThan(finding.ranks), finding);
}

}  // namespace

void AddSlowRanksByTotals(const Evidence& evidence, const SectionTimes& section_times,
                          std::vector<Finding>& findings) {
  const Efficiency& efficiency = evidence.analysis.efficiency;
  Finding finding{.kind = Finding::Kind::kSlowRank, .is_from_totals = true};
  for (const Efficiency::SlowRank& rank : efficiency.slow_ranks) {
    if (rank.extra_ns >= efficiency.slow_ranks.front().extra_ns / 2)
      finding.ranks.push_back(rank.rank);
  }
  if (finding.ranks.empty() || evidence.analysis.sees_all_waiting) return;
  const auto [slowest, extra_ns] = efficiency.slow_ranks.front();
  const auto reported = std::ranges::find_if(findings, [&, rank = slowest](const Finding& other) {
    return other.kind != Finding::Kind::kWaiting && Has(other.ranks, rank);
  });
  if (reported != findings.end() && !evidence.analysis.is_kept_part) return;
  std::ranges::sort(finding.ranks);
  finding.delay_ns = extra_ns;
  finding.time_ns =
      Scaled(extra_ns, static_cast<double>(efficiency.compute.count - finding.ranks.size()));
  const auto holds_it = [&](const Finding& other) {
    return other.kind == Finding::Kind::kWaiting && other.time_ns >= finding.time_ns &&
           !evidence.analysis.is_kept_part;
  };
  if (finding.time_ns < Finding::kLeastNs || std::ranges::any_of(findings, holds_it)) return;
  evidence.NameHost(finding);
  finding.gain_unavailable = evidence.analysis.waits_unavailable;
  if (evidence.analysis.waits_unavailable.empty())
    finding.gain_ns = efficiency.compute.max_ns - efficiency.compute.Mean();
  if (reported != findings.end()) {
    std::tie(finding.location, finding.cause, finding.functions, finding.file) =
        std::tie(reported->location, reported->cause, reported->functions, reported->file);
    ExplainByPhase(evidence.analysis, section_times.OthersThan(finding.ranks), finding);
    findings.erase(reported);
  } else if (!evidence.analysis.is_kept_part) {
    PlaceByTotals(evidence, section_times, finding);
  }
  findings.push_back(std::move(finding));
}

}  // namespace libprof
