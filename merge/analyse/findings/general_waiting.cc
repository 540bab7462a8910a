#include "merge/analyse/findings/general_waiting.h"

#include "merge/analyse/findings/extra_time.h"
#include "merge/analyse/findings/phase_findings.h"

namespace libprof {

int64_t AddPipeline(const Evidence& evidence, int64_t rest_ns, std::vector<Finding>& findings) {
  if (!evidence.Matters(rest_ns, kGeneralShare) || !evidence.analysis.masters.empty()) return 0;
  const auto is_call = [&](const Profile::Row& row) {
    return evidence.profile.LocationOf(row).kind == Location::Kind::kCall;
  };
  Change change{{{Change::Edit::Kind::kEven, Shares::OfWork(evidence.profile)},
                 {.shares = Shares::OfRows(evidence.profile, is_call)}}};
  const int64_t even_ns = evidence.predict(change).value_or(0);
  change.awaits_messages = false;
  const int64_t turns_ns = evidence.predict(change).value_or(0) - even_ns;
  Finding finding{
      .kind = Finding::Kind::kPipeline,
      .time_ns = std::min(rest_ns, Scaled(evidence.analysis.traced_ns,
                                          Ratio(turns_ns, evidence.analysis.analysed_ns)))};
  // If the pipeline explains most of the waiting, the remainder is taken to be noise in it.
  if (finding.time_ns > rest_ns / 3 * 2) finding.time_ns = rest_ns;
  if (!evidence.Matters(finding.time_ns, kGeneralShare)) return 0;
  const Profile::Row* most = nullptr;
  for (const Profile::Row& row : evidence.profile.rows()) {
    const Role role = InfoOf(evidence.profile.LocationOf(row).name).role;
    if (is_call(row) && role < Role::kAllToAll && (most == nullptr || row.wait_ns > most->wait_ns))
      most = &row;
  }
  if (most != nullptr) finding.location = most->location;
  evidence.PredictGain(finding, {.awaits_messages = false});
  const int64_t of_run_ns =
      Scaled(evidence.analysis.analysed_ns, Ratio(finding.time_ns, evidence.analysis.traced_ns));
  // A small gain means that some rank is busy throughout, so the ranks do not merely take turns.
  if (finding.gain_ns.value_or(of_run_ns) < of_run_ns / 4) return 0;
  if (finding.gain_ns) finding.gain_ns = std::min(*finding.gain_ns, of_run_ns);
  return findings.emplace_back(std::move(finding)).time_ns;
}

void AddMovingDelay(const Evidence& evidence, const SectionTimes& section_times, int64_t rest_ns,
                    std::vector<Finding>& findings) {
  // The section with the most waiting that no finding explains yet.
  std::pair<int64_t, uint32_t> most{-1, 0};
  for (auto [ns, section] : section_times.ByWaiting()) {
    for (const Finding& other : findings) {
      if (other.kind != Finding::Kind::kPipeline &&
          evidence.profile.sections()[other.location.value_or(0)] == section)
        ns -= other.time_ns;
    }
    most = std::max(most, std::pair(std::max<int64_t>(ns, 0), section));
  }
  const SectionTimes::Times times = section_times.TimesIn({most.second});
  Finding finding = section_times.MostBlamed([&](uint32_t rank) { return times[rank].caused_ns; });
  finding.kind = Finding::Kind::kWaiting;
  finding.time_ns = rest_ns;
  finding.location_ns = std::min(most.first, rest_ns);
  finding.moves = true;
  if (const Profile::Row* row = section_times.MainRow({most.second}, section_times.workers()))
    finding.location = row->location;
  if (findings.empty()) {
    Finding of_all = finding;
    of_all.ranks = section_times.workers();
    ExplainExtraTime(evidence.profile, evidence.samples, {most.second}, {}, of_all);
    of_all.ranks = finding.ranks;
    finding = of_all;
    ExplainByPhase(evidence.analysis, {}, finding);
  }
  evidence.PredictGain(finding, {{{Change::Edit::Kind::kEven, Shares::OfWork(evidence.profile)}}});
  // That change would also fix the late ranks, whose gains must not count twice.
  for (const Finding& other : findings) {
    if (finding.gain_ns && other.kind != Finding::Kind::kPipeline)
      *finding.gain_ns -= std::min(*finding.gain_ns, other.gain_ns.value_or(0));
  }
  findings.push_back(std::move(finding));
}

}  // namespace libprof
