#include "merge/analyse/findings/phase_findings.h"

namespace libprof {
namespace {

int64_t MedianOwnNs(const TrainingSummary& training, const std::vector<uint32_t>& ranks,
                    Phase phase) {
  std::vector<int64_t> times_ns;
  times_ns.reserve(ranks.size());
  for (const uint32_t rank : ranks) times_ns.push_back(training.Of(rank)[phase].OwnNs());
  return times_ns.empty() ? 0 : Median(times_ns);
}

// Of the ranks that are shown, if it costs even the median one a fair part of its time.
std::optional<Finding> OfAllRanks(const Analysis& analysis, Finding::Kind kind, Phase phase) {
  Finding finding{.kind = kind};
  finding.phase = phase;
  std::vector<int64_t> times_ns;
  for (const auto& [rank, own] : analysis.training.ranks) {
    if (!analysis.ranks[rank].is_shown || own[phase].count == 0) continue;
    // The first batch has not been fetched ahead, and is a part of the warm-up.
    const int64_t first_ns = phase == Phase::kDataLoading ? own[phase].warm_up_ns : 0;
    times_ns.push_back(
        std::clamp<int64_t>(own[phase].OwnNs() - first_ns, 0, analysis.ranks[rank].traced_ns));
    finding.ranks.push_back(rank);
    AddTime(finding.time_ns, times_ns.back());
  }
  if (times_ns.empty()) return std::nullopt;
  finding.phase_ns = Median(times_ns);
  const bool matters = finding.phase_ns >= Finding::kLeastNs &&
                       Ratio(finding.phase_ns, analysis.analysed_ns) >= kGeneralShare;
  return matters ? std::optional(finding) : std::nullopt;
}

}  // namespace

void ExplainByPhase(const Analysis& analysis, const std::vector<uint32_t>& others,
                    Finding& finding) {
  const TrainingSummary& training = analysis.training;
  if (training.ranks.empty() || finding.cause == Finding::Cause::kGpu) return;
  if (others.empty()) {
    int64_t loading_ns = 0;
    for (const auto& [rank, own] : training.ranks)
      AddTime(loading_ns, own[Phase::kDataLoading].OwnNs());
    const auto waiters = static_cast<double>(std::max<size_t>(training.ranks.size(), 2) - 1);
    if (finding.cause == Finding::Cause::kBlocked &&
        Scaled(loading_ns, waiters) >= finding.time_ns / 2)
      finding.cause = Finding::Cause::kDataLoading;
    return;
  }
  int64_t most_ns = finding.delay_ns / 2;
  for (size_t at = 0; at < kPhaseNames.size(); ++at) {
    const auto phase = static_cast<Phase>(at);
    const int64_t own_ns = MedianOwnNs(training, finding.ranks, phase);
    const int64_t usual_ns = MedianOwnNs(training, others, phase);
    if (own_ns - usual_ns <= most_ns) continue;
    most_ns = own_ns - usual_ns;
    std::tie(finding.phase, finding.phase_ns, finding.usual_phase_ns) =
        std::tuple(phase, own_ns, usual_ns);
  }
  // A pause of the collector, or a lack of cores, is no fault of the loader's.
  if (finding.phase == Phase::kDataLoading && finding.cause != Finding::Cause::kGc &&
      finding.cause != Finding::Cause::kPreempted)
    finding.cause = Finding::Cause::kDataLoading;
}

void ExplainStepsByPhase(const Analysis& analysis, int64_t extra_ns, Finding& finding) {
  const Steps& steps = analysis.steps;
  const bool is_warm_up = finding.kind == Finding::Kind::kWarmUp;
  int64_t most_ns = extra_ns / 2;
  // These are not in every step, but for a first batch, which has not been fetched ahead.
  for (const Phase phase : {Phase::kCompilation, Phase::kCheckpoint, Phase::kDataLoading}) {
    for (const auto& [rank, own] : analysis.training.ranks) {
      const int64_t later_ns = own[phase].time_ns - own[phase].warm_up_ns;
      const int64_t usual_ns =
          Scaled(later_ns, Ratio(static_cast<int64_t>(steps.warm_up),
                                 static_cast<int64_t>(steps.times.count - steps.warm_up)));
      int64_t ns = is_warm_up ? own[phase].warm_up_ns : later_ns;
      if (phase == Phase::kDataLoading) ns = is_warm_up ? ns - usual_ns : 0;
      if (ns <= most_ns) continue;
      most_ns = ns;
      finding.phase = phase;
      finding.phase_ns = std::min(ns, extra_ns);
    }
  }
}

void FindInPhases(const Evidence& evidence, std::vector<Finding>& findings) {
  const Analysis& analysis = evidence.analysis;
  if (auto loading = OfAllRanks(analysis, Finding::Kind::kDataLoading, Phase::kDataLoading)) {
    loading->cause = Finding::Cause::kDataLoading;
    Shares shares = Shares::OfRows(evidence.profile, [&](const Profile::Row& row) {
      return evidence.profile.LocationOf(row).IsCode();
    });
    shares.ranges = evidence.loading;
    evidence.PredictGain(*loading, {{{.shares = std::move(shares)}}});
    // A host may wait for data while its GPU is still busy.
    const int64_t gain_ns = loading->gain_ns.value_or(loading->phase_ns);
    // Taking a batch over from a worker costs a millisecond or two, however many there are.
    constexpr int64_t kLeastBatchNs = 3'000'000;
    const uint64_t batches =
        analysis.training.Of(loading->ranks.front())[Phase::kDataLoading].count;
    if (Ratio(gain_ns, analysis.analysed_ns) >= kNamedShare &&
        loading->phase_ns / static_cast<int64_t>(batches) >= kLeastBatchNs)
      findings.push_back(std::move(*loading));
  }
  auto compiling = OfAllRanks(analysis, Finding::Kind::kCompilation, Phase::kCompilation);
  if (!compiling || std::ranges::count(findings, Phase::kCompilation, &Finding::phase) != 0) return;
  compiling->gain_unavailable = analysis.waits_unavailable;
  if (analysis.waits_unavailable.empty())
    compiling->gain_ns = std::min(compiling->phase_ns, analysis.analysed_ns);
  findings.push_back(std::move(*compiling));
}

}  // namespace libprof
