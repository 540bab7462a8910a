#include "merge/analyse/findings/findings.h"

#include "merge/analyse/findings/tables.h"
#include "merge/analyse/findings/thread_findings.h"
#include "merge/analyse/tally.h"
#include "merge/base/words.h"
#include "merge/model/functions.h"

namespace libprof {
namespace {

using Kind = Finding::Kind;
using Row = Profile::Row;

constexpr size_t kMaxFindings = 5;
constexpr size_t kMaxLocations = 3;

bool Holds(const std::vector<uint32_t>& ranks, const Row& row) {
  return std::ranges::binary_search(ranks, row.rank);
}

// The samples' noise must not make the parts larger than their whole, which is exact.
void FitInto(int64_t exact_ns, std::vector<FunctionTime>& parts) {
  int64_t all_ns = 0;
  for (const FunctionTime& part : parts) AddTime(all_ns, part.time_ns);
  if (exact_ns == 0 || all_ns <= exact_ns) return;
  for (FunctionTime& part : parts) part.time_ns = Scaled(part.time_ns, Ratio(exact_ns, all_ns));
}

class FindingSearch {
 public:
  FindingSearch(const Profile& profile, const Samples& samples, const Analysis& analysis)
      : profile_(profile),
        samples_(samples),
        analysis_(analysis),
        rows_(profile.locations().size()) {
    for (const Row& row : profile.rows()) rows_[row.location].push_back(&row);
    for (uint32_t rank = 0; rank < analysis.ranks.size(); ++rank) {
      const RankAnalysis& own = analysis.ranks[rank];
      if (own.compute_ns || own.wait_ns != 0 || own.caused_ns != 0) ranks_.push_back(rank);
    }
  }

  std::vector<Finding> Find() {
    FindWaiting();
    FindSlowRanks();
    FindSlowSteps();
    FindMpiTime();
    FindGpuWaits();
    for (Finding& finding : findings_) finding.whole_ns = WholeFor(finding.kind);
    std::ranges::move(FindInThreads(profile_, samples_, analysis_), std::back_inserter(findings_));
    SortLongestFirst(findings_);
    PutBeforeItsCause(Finding::Cause::kIo, Kind::kIo);
    PutBeforeItsCause(Finding::Cause::kPreempted, Kind::kBinding);
    findings_.resize(std::min(findings_.size(), kMaxFindings));
    if (std::optional<Finding> hotspot = FindHotspot(analysis_)) findings_.push_back(*hotspot);
    return findings_;
  }

 private:
  // A slow rank costs the others time inside MPI_Finalize, which their traced time leaves out.
  int64_t WholeFor(Kind kind) const {
    if (kind != Kind::kSlowRank) return analysis_.traced_ns;
    return std::max(analysis_.traced_ns,
                    Scaled(analysis_.efficiency.run_ns, static_cast<double>(ranks_.size())));
  }

  bool Matters(int64_t ns, double share, Kind kind = Kind::kWaiting) const {
    return ns >= Finding::kLeastNs && Ratio(ns, WholeFor(kind)) >= share;
  }

  // Nothing can be done about MPI's start, nor said about a gap.
  bool IsOfProgram(uint32_t location) const {
    const Location& own = profile_.locations()[location];
    return own.kind != Location::Kind::kUntraced &&
           (own.kind != Location::Kind::kCall || !InfoOf(own.name).IsStartup());
  }

  template <typename Measure>
  std::vector<LocationTime> Locations(Measure measure) const {
    std::vector<LocationTime> locations;
    for (uint32_t location = 0; location < rows_.size(); ++location) {
      LocationTime total{location};
      for (const Row* row : rows_[location]) AddTime(total.time_ns, std::invoke(measure, *row));
      if (total.time_ns > 0 && IsOfProgram(location)) locations.push_back(total);
    }
    SortLongestFirst(locations);
    return locations;
  }

  // The mean of `ranks`, less the median of the others.
  int64_t Extra(const std::map<uint32_t, int64_t>& by_rank,
                const std::vector<uint32_t>& ranks) const {
    Spread own;
    std::vector<int64_t> others_ns;
    for (const auto& [rank, ns] : by_rank) {
      if (std::ranges::binary_search(ranks, rank)) {
        own.Add(ns);
      } else {
        others_ns.push_back(ns);
      }
    }
    if (own.count == 0) return 0;
    others_ns.resize(std::max(others_ns.size(), ranks_.size() - ranks.size()));
    return Scaled(own.Mean(), Ratio(static_cast<int64_t>(own.count), std::ssize(ranks))) -
           Median(others_ns);
  }

  int64_t ExtraAt(uint32_t location, const std::vector<uint32_t>& ranks) const {
    std::map<uint32_t, int64_t> by_rank;
    for (const Row* row : rows_[location]) by_rank[row->rank] = row->own_ns;
    return std::max<int64_t>(Extra(by_rank, ranks), 0);
  }

  // The code that only the other ranks run, as where a master sends and its workers receive. Work
  // that all have in common then comes before different calls.
  int64_t OthersInstead(const std::vector<uint32_t>& ranks) const {
    int64_t ns = 0;
    for (uint32_t location = 0; location < rows_.size(); ++location) {
      if (profile_.locations()[location].kind == Location::Kind::kBefore &&
          std::ranges::none_of(rows_[location],
                               [&](const Row* row) { return Holds(ranks, *row); })) {
        std::vector<int64_t> times_ns(
            std::max(rows_[location].size(), ranks_.size() - ranks.size()));
        std::ranges::transform(rows_[location], times_ns.begin(), &Row::own_ns);
        AddTime(ns, Median(times_ns));
      }
    }
    return ns;
  }

  // Out of noise, too, some ranks come last more often than others.
  bool StandOut(const Finding& finding, uint32_t location, int64_t most_caused_ns) const {
    if (finding.ranks.size() * 4 > ranks_.size() * 3 ||
        finding.delay_ns < most_caused_ns / std::ssize(ranks_) / 3) {
      return false;
    }
    if (finding.ranks.size() == 1) return true;
    Spread own;
    Spread caused;
    for (const Row* row : rows_[location]) {
      if (Holds(finding.ranks, *row)) continue;
      own.Add(row->own_ns);
      caused.Add(row->caused_ns);
    }
    return own.count == 0 || (finding.delay_ns / 3 >= own.Deviation() &&
                              caused.Mean() <= finding.time_ns / std::ssize(finding.ranks) / 8);
  }

  // The waiting says who was late as well as why, so it comes first though it may cost a bit less.
  void PutBeforeItsCause(Finding::Cause cause, Kind kind) {
    const auto waiting = std::ranges::find(findings_, std::optional(cause), &Finding::cause);
    if (waiting == findings_.end()) return;
    const auto own = std::ranges::find(findings_.begin(), waiting, kind, &Finding::kind);
    std::rotate(own, waiting, waiting + 1);
  }

  // By row of its location: what brings the samples there to the exact time. A rank that waits has
  // too many of them outside its calls, since taking one uses up a short wait.
  std::map<uint32_t, double> SampleFactors(const Finding& finding) const {
    constexpr uint64_t kLeastSamples = 8;
    std::map<uint32_t, Tally> sampled;
    for (const Samples::Entry& entry : samples_.entries()) {
      const Row& row = profile_.rows()[entry.row];
      if (row.location == finding.location && entry.role != ThreadRole::kWorker &&
          analysis_.threads.ranks[row.rank].states)
        sampled[entry.row].Add({entry.time.count, 0, entry.time.all_ns});
    }
    std::map<uint32_t, double> factors;
    for (const auto& [row, own] : sampled) {
      if (own.count >= kLeastSamples)
        factors[row] = Ratio(profile_.rows()[row].own_ns, own.time_ns);
    }
    return factors;
  }

  // Ranks that are late in turn differ in no total, but the critical path follows them.
  template <typename KeyOf>
  std::vector<std::pair<int64_t, uint32_t>> ExtraBy(const Finding& finding, KeyOf key_of) const {
    std::map<uint32_t, std::map<uint32_t, int64_t>> by_key;
    std::map<uint32_t, int64_t> critical_ns;
    const std::map<uint32_t, double> factors = SampleFactors(finding);
    for (const Samples::Entry& entry : samples_.entries()) {
      const Row& row = profile_.rows()[entry.row];
      const std::optional<uint32_t> key =
          row.location == finding.location ? key_of(entry) : std::nullopt;
      if (!key) continue;
      const auto factor =
          entry.role != ThreadRole::kWorker ? factors.find(entry.row) : factors.end();
      AddTime(by_key[*key][row.rank],
              Scaled(entry.time.all_ns, factor != factors.end() ? factor->second : 1));
      AddTime(critical_ns[*key], entry.time.critical_ns);
    }
    std::vector<std::pair<int64_t, uint32_t>> extra;
    for (const auto& [key, by_rank] : by_key) {
      const int64_t ns =
          finding.moves ? critical_ns[key] - Extra(by_rank, ranks_) : Extra(by_rank, finding.ranks);
      if (ns > 0) extra.emplace_back(ns, key);
    }
    std::ranges::sort(extra, std::greater());
    return extra;
  }

  void NameCause(Finding& finding) const {
    using Key = std::optional<uint32_t>;
    if (finding.location && profile_.locations()[*finding.location].kind == Location::Kind::kKernel)
      finding.cause = Finding::Cause::kGpu;
    const auto causes = ExtraBy(finding, [](const Samples::Entry& entry) {
      return entry.role != ThreadRole::kWorker ? Key(static_cast<uint32_t>(CauseOf(entry))) : Key();
    });
    // Less is the samples' noise.
    const int64_t least_ns = std::max(finding.delay_ns / 5, samples_.MeanWeightNs() * 3 / 2);
    if (causes.empty() || causes.front().first < least_ns) return;
    finding.cause = static_cast<Finding::Cause>(causes.front().second);
    const auto chains = ExtraBy(finding, [&](const Samples::Entry& entry) {
      const bool counts =
          entry.role != ThreadRole::kWorker || entry.state != ThreadState::kPreempted;
      return counts && entry.chain != Samples::kNoChain ? Key(entry.chain) : Key();
    });
    for (const auto& [ns, chain] : chains) {
      if (ns >= least_ns / 2) finding.functions.push_back({samples_.chains()[chain], ns});
    }
    KeepMainFunctions(finding.functions);
    FitInto(finding.delay_ns, finding.functions);
    if (finding.cause != Finding::Cause::kIo) return;
    const auto files = ExtraBy(finding, [](const Samples::Entry& entry) {
      return entry.file != 0 ? Key(entry.file) : Key();
    });
    if (!files.empty()) finding.file = samples_.FileName(files.front().second);
  }

  // Waiting for its own workers is a part of a rank's computing.
  static Finding::Cause CauseOf(const Samples::Entry& entry) {
    if (entry.state == ThreadState::kIo) return Finding::Cause::kIo;
    if (entry.state == ThreadState::kPreempted) return Finding::Cause::kPreempted;
    if (entry.state == ThreadState::kGc) return Finding::Cause::kGc;
    return entry.state == ThreadState::kBlocked && entry.owner != CodeOwner::kOpenMp
               ? Finding::Cause::kBlocked
               : Finding::Cause::kCompute;
  }

  void Explain(Finding& finding) const {
    for (const Efficiency::SlowHost& host : analysis_.efficiency.slow_hosts) {
      if (finding.ranks.size() > 1 && std::ranges::includes(host.ranks, finding.ranks)) {
        finding.host = host.host;
      }
    }
    NameCause(finding);
  }

  // Whose the waiting is that begins in one location.
  Finding FindingAt(uint32_t location) const {
    Finding finding{.location = location};
    const int64_t most_ns = std::ranges::max(rows_[location], {}, &Row::caused_ns)->caused_ns;
    int64_t least_wait_ns = kNeverNs;
    for (const Row* row : rows_[location]) {
      if (row->caused_ns < most_ns / 3 || row->caused_ns == 0) continue;
      finding.ranks.push_back(row->rank);
      AddTime(finding.time_ns, row->caused_ns);
      least_wait_ns = std::min(least_wait_ns, analysis_.ranks[row->rank].wait_ns);
    }
    std::ranges::sort(finding.ranks);
    finding.delay_ns = ExtraAt(location, finding.ranks);
    const bool stands_out = StandOut(finding, location, most_ns);
    finding.kind = stands_out ? Kind::kLateRank : Kind::kWaiting;
    finding.moves = !stands_out || (finding.ranks.size() > 1 &&
                                    least_wait_ns >= analysis_.wait_ns / std::ssize(ranks_) / 2);
    if (rows_[location].size() * 2 <= ranks_.size() + finding.ranks.size()) {
      finding.delay_ns -= std::min(finding.delay_ns, OthersInstead(finding.ranks));
    }
    if (!stands_out) finding.delay_ns = 0;
    return finding;
  }

  void FindWaiting() {
    // Where several of a rank's tracks wait at once, the rank loses that time only once.
    int64_t caused_ns = 0;
    for (const RankAnalysis& rank : analysis_.ranks) AddTime(caused_ns, rank.caused_ns);
    const double scale = Ratio(analysis_.wait_ns, caused_ns);
    const std::vector<LocationTime> locations = Locations(&Row::caused_ns);
    int64_t all_ns = 0;
    for (const LocationTime& location : locations) AddTime(all_ns, Scaled(location.time_ns, scale));
    for (size_t at = 0; at < std::min(locations.size(), kMaxLocations); ++at) {
      Finding finding = FindingAt(locations[at].location);
      const bool named = finding.kind == Kind::kLateRank;
      finding.time_ns = Scaled(named ? finding.time_ns : locations[at].time_ns, scale);
      if (!Matters(finding.time_ns, named ? kNamedShare : kGeneralShare)) {
        // Much waiting is worth a word even if it begins all over the program.
        if (at != 0 || !Matters(all_ns, kGeneralShare)) continue;
        if (!Matters(finding.time_ns, kNamedShare / 2)) finding.kind = Kind::kWaiting;
      }
      Explain(finding);
      findings_.push_back(std::move(finding));
    }
  }

  // Unless the waiting that they cause has been told.
  void FindSlowRanks() {
    Finding finding{.kind = Kind::kSlowRank};
    const std::vector<Efficiency::SlowRank>& slow = analysis_.efficiency.slow_ranks;
    for (const Efficiency::SlowRank& rank : slow) {
      if (rank.extra_ns >= slow.front().extra_ns / 2) finding.ranks.push_back(rank.rank);
    }
    if (slow.empty() || std::ranges::any_of(findings_, [&](const Finding& other) {
          return std::ranges::count(other.ranks, slow.front().rank) != 0;
        })) {
      return;
    }
    std::ranges::sort(finding.ranks);
    finding.time_ns =
        Scaled(slow.front().extra_ns, static_cast<double>(ranks_.size() - finding.ranks.size()));
    if (!Matters(finding.time_ns, kNamedShare, finding.kind)) return;
    for (uint32_t location = 0; location < rows_.size(); ++location) {
      if (profile_.locations()[location].kind == Location::Kind::kCall || !IsOfProgram(location))
        continue;
      if (const int64_t ns = ExtraAt(location, finding.ranks); ns > finding.delay_ns) {
        finding.location = location;
        finding.delay_ns = ns;
      }
    }
    Explain(finding);
    findings_.push_back(std::move(finding));
  }

  // Unless they are only how a late rank shows.
  void FindSlowSteps() {
    int64_t explained_ns = 0;
    for (const Finding& finding : findings_) AddTime(explained_ns, finding.time_ns);
    const Steps& steps = analysis_.steps;
    for (const auto& [kind, extra_ns] : {std::pair(Kind::kWarmUp, steps.warm_up_extra_ns),
                                         std::pair(Kind::kSlowSteps, steps.outlier_extra_ns)}) {
      const int64_t ns =
          std::min(Scaled(extra_ns, static_cast<double>(ranks_.size())), analysis_.traced_ns);
      if (Matters(ns, kGeneralShare) && explained_ns < ns / 3) findings_.push_back({kind, ns});
    }
  }

  void AddTotal(Kind kind, const std::vector<LocationTime>& locations, int64_t most_ns) {
    int64_t all_ns = 0;
    for (const LocationTime& location : locations) AddTime(all_ns, location.time_ns);
    const int64_t ns = std::min(all_ns, most_ns);
    if (!Matters(ns, kGeneralShare)) return;
    findings_.push_back({.kind = kind,
                         .time_ns = ns,
                         .location = locations.front().location,
                         .location_ns = Scaled(locations.front().time_ns, Ratio(ns, all_ns))});
  }

  void FindMpiTime() {
    AddTotal(Kind::kMpiTime,
             Locations([](const Row& row) { return row.count != 0 ? row.own_ns : 0; }),
             analysis_.traced_ns - analysis_.wait_ns);
  }

  // What begins on another rank has been told as waiting for that rank.
  void FindGpuWaits() {
    int64_t ns = 0;
    for (const RankAnalysis& rank : analysis_.ranks) {
      AddTime(ns, std::min({rank.gpu_wait_ns, rank.gpu_caused_ns, rank.traced_ns - rank.wait_ns}));
    }
    AddTotal(Kind::kGpuWait, Locations(&Row::gpu_caused_ns), ns);
  }

  const Profile& profile_;
  const Samples& samples_;
  const Analysis& analysis_;
  std::vector<std::vector<const Row*>> rows_;  // By location.
  std::vector<uint32_t> ranks_;                // That take part, unlike a data loader.
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> MakeFindings(const Profile& profile, const Samples& samples,
                                  const Analysis& analysis) {
  return FindingSearch(profile, samples, analysis).Find();
}

}  // namespace libprof
