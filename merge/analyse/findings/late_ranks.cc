// Finds the ranks that make the others wait.
//
// The replay has charged each wait to a rank and a location. That alone does not show that the rank
// is at fault: in a pipeline every stage is waited for, and with noise some rank is always last. A
// rank is therefore blamed only for as much waiting as its extra time in the same section can have
// caused. Suppose that one of 4 ranks takes 1 s longer than the others in a section. It can then be
// blamed for about 3 s of waiting, however much the replay charged to it.
//
// The sections are tried in the order of the waiting that began in them, and those that blame the
// same ranks become one finding. Waiting that is left over goes to general_waiting.h, and a run
// whose waits are not all known goes to slow_ranks.h.
#include "merge/analyse/findings/late_ranks.h"

#include <cmath>

#include "merge/analyse/findings/extra_time.h"
#include "merge/analyse/findings/general_waiting.h"
#include "merge/analyse/findings/phase_findings.h"
#include "merge/analyse/findings/section_times.h"
#include "merge/analyse/findings/slow_ranks.h"

namespace libprof {
namespace {

struct Candidate {
  Finding finding;
  std::vector<uint32_t> sections;  // Ascending.
};

class LateRankSearch {
 public:
  explicit LateRankSearch(const Evidence& evidence)
      : evidence_(evidence),
        profile_(evidence.profile),
        analysis_(evidence.analysis),
        sections_(evidence),
        workers_(sections_.workers()) {}

  std::vector<Finding> Find() {
    const std::vector<std::pair<int64_t, uint32_t>> sections = sections_.ByWaiting();
    int64_t rest_ns = 0;
    for (const auto& [ns, section] : sections) AddTime(rest_ns, ns);
    FindBusyMasters();
    FindLate(sections);
    for (const Finding& finding : findings_) rest_ns -= finding.time_ns;
    rest_ns -= AddPipeline(evidence_, rest_ns, findings_);
    if (evidence_.Matters(rest_ns, kGeneralShare))
      AddMovingDelay(evidence_, sections_, rest_ns, findings_);
    AddSlowRanksByTotals(evidence_, sections_, findings_);
    return std::move(findings_);
  }

 private:
  using Edit = Change::Edit;
  using Kind = Finding::Kind;
  using Ranks = SectionTimes::Ranks;
  using Times = SectionTimes::Times;

  // The usual time in a section, with which a late rank's is compared. It is the median of the
  // ranks' times, each weighted by how long that rank waited. A minority that causes much of the
  // waiting here is left out, since those ranks waited for something else.
  int64_t OfThoseWhoWait(const Times& times) const {
    const int64_t most_ns = std::ranges::max(times, {}, &RankTime::caused_ns).caused_ns;
    Ranks ranks = workers_;
    std::erase_if(ranks, [&](uint32_t rank) { return times[rank].caused_ns > most_ns / 3; });
    if (2 * ranks.size() < workers_.size()) ranks = workers_;
    std::ranges::stable_sort(ranks, {}, [&](uint32_t rank) { return times[rank].own_ns; });
    double left_ns = 0;
    for (const uint32_t rank : ranks)
      left_ns += static_cast<double>(analysis_.ranks[rank].wait_ns) / 2;
    for (const uint32_t rank : ranks) {
      left_ns -= static_cast<double>(analysis_.ranks[rank].wait_ns);
      if (left_ns <= 0) return times[rank].own_ns;
    }
    return times[ranks.back()].own_ns;
  }

  // Whether the finding's ranks differ clearly from the others. They do if their extra time is more
  // than chance, or if the other ranks cause hardly any waiting.
  bool StandOut(const Finding& finding, const Times& times) const {
    Spread caused;
    for (const uint32_t rank : finding.ranks) caused.Add(times[rank].caused_ns);
    Spread others_caused;
    Spread others_own;
    double variance = 0;
    for (const uint32_t rank : sections_.OthersThan(finding.ranks)) {
      others_caused.Add(times[rank].caused_ns);
      others_own.Add(times[rank].own_ns);
      variance += times[rank].variance;
    }
    if (others_own.count == 0) return false;
    const double error_ns = std::sqrt(2 * variance / static_cast<double>(others_own.count));
    if (static_cast<double>(finding.delay_ns) > 4 * error_ns &&
        finding.delay_ns / 2 >= others_own.Deviation())
      return true;
    if (finding.delay_ns < caused.max_ns / std::ssize(workers_) / 3) return false;
    if (finding.ranks.size() == 1) return others_caused.max_ns < caused.max_ns / 3;
    return finding.delay_ns / 3 >= others_own.Deviation() &&
           others_caused.Mean() <= caused.Mean() / 8;
  }

  std::optional<Finding> LateIn(uint32_t section) const {
    const Times times = sections_.TimesIn({section});
    const int64_t usual_ns = OfThoseWhoWait(times);
    // Each other rank can wait for the extra time once. A tenth is added, since their times differ
    // too.
    const double waiters = 1.1 * static_cast<double>(workers_.size() - 1);
    Finding finding = sections_.MostBlamed([&](uint32_t rank) {
      return std::min(times[rank].caused_ns, Scaled(times[rank].own_ns - usual_ns, waiters));
    });
    if (!finding.ranks.empty()) finding.delay_ns = sections_.Extra(times, finding.ranks);
    const bool is_late = finding.delay_ns > 0 && StandOut(finding, times);
    if (!analysis_.has_region && analysis_.gpu_compute_ns.empty())
      return is_late ? std::optional(finding) : std::nullopt;

    // The extra time may lie outside the region, or be hidden in a host's untraced wait for its
    // GPU.
    Finding sole = sections_.MostBlamed([&](uint32_t rank) { return times[rank].caused_ns; });
    int64_t all_ns = 0;
    for (const RankTime& time : times) AddTime(all_ns, time.caused_ns);
    if (is_late && finding.time_ns >= sole.time_ns / 3) return finding;
    if (2 * sole.ranks.size() <= workers_.size() && Ratio(sole.time_ns, all_ns) >= 0.8) return sole;
    return is_late ? std::optional(finding) : std::nullopt;
  }

  void FindLate(const std::vector<std::pair<int64_t, uint32_t>>& sections) {
    constexpr size_t kMaxSections = 32;
    if (workers_.size() < 2) return;
    std::vector<Candidate> candidates;
    for (const auto& [ns, section] :
         std::span(sections).first(std::min(sections.size(), kMaxSections))) {
      std::optional<Finding> finding = LateIn(section);
      if (!finding) continue;
      const auto same = std::ranges::find(candidates, finding->ranks,
                                          [](const Candidate& any) { return any.finding.ranks; });
      if (same == candidates.end()) {
        candidates.push_back({std::move(*finding), {section}});
        continue;
      }
      AddTime(same->finding.time_ns, finding->time_ns);
      AddTime(same->finding.delay_ns, finding->delay_ns);
      same->sections.insert(std::ranges::upper_bound(same->sections, section), section);
    }
    for (Candidate& candidate : candidates) {
      if (evidence_.Matters(candidate.finding.time_ns, kNamedShare)) AddLate(std::move(candidate));
    }
  }

  // The other ranks may do the same work in another section, where nobody waits for it. Such work
  // is not extra, so it is taken off the finding's delay.
  void OffsetDisplaced(Candidate& candidate) const {
    constexpr size_t kMaxSections = 32;
    Finding& finding = candidate.finding;
    std::vector<std::pair<int64_t, uint32_t>> largest;
    for (const auto& [section, rows] : sections_.rows()) {
      int64_t ns = 0;
      for (const Profile::Row* row : rows)
        AddTime(ns, profile_.LocationOf(*row).IsWork() ? row->own_ns : 0);
      if (ns > finding.delay_ns / 10 && !Has(candidate.sections, section))
        largest.emplace_back(ns, section);
    }
    std::ranges::sort(largest, std::greater());
    for (const auto& [ns, section] :
         std::span(largest).first(std::min(largest.size(), kMaxSections))) {
      const Times times = sections_.TimesIn({section});
      const int64_t less_ns = -sections_.Extra(times, finding.ranks);
      int64_t caused_ns = 0;
      for (const RankTime& time : times) AddTime(caused_ns, time.caused_ns);
      if (less_ns < finding.delay_ns / 10 || caused_ns >= less_ns / 2) continue;
      finding.delay_ns = std::max<int64_t>(finding.delay_ns - less_ns, 0);
      candidate.sections.insert(std::ranges::upper_bound(candidate.sections, section), section);
    }
  }

  double ShareOfCause(uint32_t location, const Candidate& candidate) const {
    int64_t all_ns = 0;
    int64_t own_ns = 0;
    for (const uint32_t section : candidate.sections) {
      for (const Profile::Row* row : sections_.rows().at(section)) {
        if (!Has(candidate.finding.ranks, row->rank)) continue;
        AddTime(all_ns, row->caused_ns);
        AddTime(own_ns, row->location == location ? row->caused_ns : 0);
      }
    }
    return Ratio(own_ns, all_ns);
  }

  Edit EditFor(const Candidate& candidate) const {
    const Finding& finding = candidate.finding;
    Shares shares = sections_.SharesOf(candidate.sections);
    if (finding.is_from_gpu_waits) {
      // The others' hosts lose that time too.
      const Times times = sections_.TimesIn(candidate.sections);
      for (size_t at = 0; at < shares.by_row.size(); ++at)
        shares.by_row[at] *=
            std::min(Ratio(finding.delay_ns, times[profile_.rows()[at].rank].own_ns), 1.0);
      return {.shares = std::move(shares)};
    }
    if (finding.IsWaste())
      return {.kind = Edit::Kind::kLikeOthers, .shares = std::move(shares), .ranks = finding.ranks};
    return {finding.moves ? Edit::Kind::kEven : Edit::Kind::kBalance, std::move(shares)};
  }

  void AddLate(Candidate candidate) {
    Finding& finding = candidate.finding;
    const Ranks others = sections_.OthersThan(finding.ranks);
    const Profile::Row& row = *sections_.MainRow(candidate.sections, finding.ranks);
    finding.location = row.location;
    finding.location_ns = Scaled(finding.time_ns, ShareOfCause(row.location, candidate));
    OffsetDisplaced(candidate);
    int64_t longest_wait_ns = 0;
    int64_t longest_in_mpi_ns = 0;
    for (const uint32_t rank : others) {
      const RankAnalysis& other = analysis_.ranks[rank];
      longest_wait_ns = std::max(longest_wait_ns, other.wait_ns);
      longest_in_mpi_ns =
          std::max({longest_in_mpi_ns, other.wait_ns, other.traced_ns - other.outside_ns});
    }
    // Extra work that the others spent on work of their own is no delay.
    if (std::ranges::all_of(analysis_.ranks, &RankAnalysis::is_shown))
      finding.delay_ns = std::min(finding.delay_ns, longest_in_mpi_ns);
    finding.moves =
        finding.ranks.size() > 1 &&
        std::ranges::all_of(
            finding.ranks,
            [&](uint32_t rank) { return analysis_.ranks[rank].wait_ns >= longest_wait_ns / 3; }) &&
        3 * row.passes.Deviation() > row.passes.Mean();
    if (finding.ranks.size() * 4 > workers_.size() * 3) finding.light_ranks = others;
    if (WaitsAtTheEnd()) finding.kind = Kind::kSlowRank;
    if (!analysis_.masters.empty() && row.passes.max_ns > 3 * row.passes.Mean() &&
        row.passes.max_ns > finding.delay_ns / 2) {
      finding.longest_task_ns = row.passes.max_ns;
      finding.usual_task_ns = (row.own_ns - std::min(row.own_ns, row.passes.max_ns)) /
                              static_cast<int64_t>(std::max<uint64_t>(row.passes.count, 2) - 1);
    }
    evidence_.NameHost(finding);
    // Hosts that are held up by their GPUs take about as long as the late one, give or take noise.
    const int64_t waited_ns =
        std::min(finding.time_ns / std::max<int64_t>(std::ssize(others), 1), longest_wait_ns);
    if (finding.delay_ns <= waited_ns / 4 && !analysis_.has_region &&
        !analysis_.gpu_compute_ns.empty()) {
      finding.is_from_gpu_waits = true;
      finding.delay_ns = waited_ns;
    }
    if (finding.delay_ns == 0) {
      finding.gain_unavailable = {Diagnostic::Code::kExtraTimeUnseen};
    } else {
      ExplainExtraTime(evidence_.profile, evidence_.samples, candidate.sections, others, finding);
      ExplainByPhase(analysis_, others, finding);
      evidence_.PredictGain(finding, {{EditFor(candidate)}});
    }
    findings_.push_back(std::move(finding));
  }

  bool WaitsAtTheEnd() const {
    int64_t ns = 0;
    for (const WaitTotal& wait : analysis_.waits) {
      if (wait.kind == WaitKind::kFinalize && analysis_.IsWorker(wait.rank))
        AddTime(ns, wait.time_ns);
    }
    return Ratio(ns, analysis_.UnwantedWaitNs()) >= 0.8;
  }

  // A master has no peer to be compared with, so it is blamed for all the waiting that it causes.
  void FindBusyMasters() {
    const std::vector<uint32_t> sections = sections_.OfWork();
    const Times times = sections_.TimesIn(sections);
    Finding finding{.kind = Kind::kLateRank, .is_master = true};
    for (const uint32_t rank : analysis_.masters) {
      if (!evidence_.Matters(times[rank].caused_ns, kNamedShare)) continue;
      finding.ranks.push_back(rank);
      AddTime(finding.time_ns, times[rank].caused_ns);
      finding.delay_ns = std::max(finding.delay_ns, times[rank].own_ns);
    }
    if (finding.ranks.empty()) return;
    finding.location = sections_.MainRow(sections, finding.ranks)->location;
    ExplainOwnTime(profile_, evidence_.samples, sections, finding);
    const Shares own = Shares::OfRows(profile_, [&](const Profile::Row& row) {
      return Has(finding.ranks, row.rank) && profile_.LocationOf(row).IsWork();
    });
    Change change{{{.shares = own}}};
    // Each worker would then have a task whenever it is free, and not in the order that was traced.
    if (analysis_.is_on_demand) {
      change.edits.push_back({.kind = Edit::Kind::kBalance, .shares = Shares::OfWork(profile_)});
      change.awaits_messages = false;
    }
    evidence_.PredictGain(finding, change);
    findings_.push_back(std::move(finding));
  }

  const Evidence& evidence_;
  const Profile& profile_;
  const Analysis& analysis_;
  const SectionTimes sections_;
  const Ranks& workers_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> FindLateRanks(const Evidence& evidence) {
  return LateRankSearch(evidence).Find();
}

}  // namespace libprof
