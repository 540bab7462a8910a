#include "merge/analyse/verdicts.h"

#include "merge/analyse/status/functions.h"
#include "merge/analyse/tables.h"
#include "merge/base/words.h"

namespace libprof {
namespace {

using Kind = Verdict::Kind;
using Row = Profile::Row;

// What is worth saying, as parts of all ranks' time. It takes less where there is someone to name.
constexpr double kNamedShare = 0.04;
constexpr double kGeneralShare = 0.1;
constexpr size_t kMaxVerdicts = 5;
constexpr size_t kMaxPlaces = 3;
constexpr size_t kMaxFunctions = 3;

int64_t Times(int64_t ns, double factor) {
  return TickScale::Clamp(static_cast<double>(ns) * factor);
}

bool Holds(const std::vector<uint32_t>& ranks, const Row& row) {
  return std::ranges::binary_search(ranks, row.rank);
}

class Judge {
 public:
  Judge(const Profile& profile, const Samples& samples, const Analysis& analysis)
      : profile_(profile), samples_(samples), analysis_(analysis), rows_(profile.places().size()) {
    for (const Row& row : profile.rows()) rows_[row.place].push_back(&row);
    for (uint32_t rank = 0; rank < analysis.ranks.size(); ++rank) {
      const RankAnalysis& own = analysis.ranks[rank];
      if (own.compute_ns || own.wait_ns != 0 || own.caused_ns != 0) ranks_.push_back(rank);
    }
  }

  std::vector<Verdict> Decide() {
    JudgeWaiting();
    JudgeSlowRanks();
    JudgeSteps();
    JudgeMpi();
    JudgeGpus();
    SortLongestFirst(verdicts_);
    verdicts_.resize(std::min(verdicts_.size(), kMaxVerdicts));
    for (Verdict& verdict : verdicts_) verdict.whole_ns = WholeFor(verdict.kind);
    return verdicts_;
  }

 private:
  // A slow rank costs the others time inside MPI_Finalize, which their traced time leaves out.
  int64_t WholeFor(Kind kind) const {
    if (kind != Kind::kSlowRank) return analysis_.traced_ns;
    return std::max(analysis_.traced_ns,
                    Times(analysis_.efficiency.run_ns, static_cast<double>(ranks_.size())));
  }

  bool Matters(int64_t ns, double share, Kind kind = Kind::kWaiting) const {
    return ns >= Verdict::kLeastNs && Ratio(ns, WholeFor(kind)) >= share;
  }

  // Nothing can be done about MPI's start, nor said about a gap.
  bool IsOfProgram(uint32_t place) const {
    const CodePlace& own = profile_.places()[place];
    return own.kind != CodePlace::Kind::kUntraced &&
           (own.kind != CodePlace::Kind::kCall || !IsStartup(own.name));
  }

  template <typename Measure>
  std::vector<PlaceTime> Places(Measure measure) const {
    std::vector<PlaceTime> places;
    for (uint32_t place = 0; place < rows_.size(); ++place) {
      PlaceTime total{place};
      for (const Row* row : rows_[place]) AddTime(total.time_ns, std::invoke(measure, *row));
      if (total.time_ns > 0 && IsOfProgram(place)) places.push_back(total);
    }
    SortLongestFirst(places);
    return places;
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
    return Times(own.Mean(), Ratio(static_cast<int64_t>(own.count), std::ssize(ranks))) -
           Median(others_ns);
  }

  int64_t ExtraAt(uint32_t place, const std::vector<uint32_t>& ranks) const {
    std::map<uint32_t, int64_t> by_rank;
    for (const Row* row : rows_[place]) by_rank[row->rank] = row->own_ns;
    return std::max<int64_t>(Extra(by_rank, ranks), 0);
  }

  // The code that only the other ranks run, as where a master sends and its workers receive. Work
  // that all have in common then comes before different calls.
  int64_t OthersInstead(const std::vector<uint32_t>& ranks) const {
    int64_t ns = 0;
    for (uint32_t place = 0; place < rows_.size(); ++place) {
      if (profile_.places()[place].kind == CodePlace::Kind::kBefore &&
          std::ranges::none_of(rows_[place], [&](const Row* row) { return Holds(ranks, *row); })) {
        std::vector<int64_t> times_ns(std::max(rows_[place].size(), ranks_.size() - ranks.size()));
        std::ranges::transform(rows_[place], times_ns.begin(), &Row::own_ns);
        AddTime(ns, Median(times_ns));
      }
    }
    return ns;
  }

  // Out of noise, too, some ranks come last more often than others.
  bool StandOut(const Verdict& verdict, uint32_t place, int64_t most_caused_ns) const {
    if (verdict.ranks.size() * 4 > ranks_.size() * 3 ||
        verdict.delay_ns < most_caused_ns / std::ssize(ranks_) / 3) {
      return false;
    }
    if (verdict.ranks.size() == 1) return true;
    Spread own;
    Spread caused;
    for (const Row* row : rows_[place]) {
      if (Holds(verdict.ranks, *row)) continue;
      own.Add(row->own_ns);
      caused.Add(row->caused_ns);
    }
    return own.count == 0 || (verdict.delay_ns / 3 >= own.Deviation() &&
                              caused.Mean() <= verdict.time_ns / std::ssize(verdict.ranks) / 8);
  }

  // A rank that sleeps has few samples, and the functions that they differ in are noise.
  bool IsOffCpu(const Verdict& verdict) const {
    if (samples_.count() == 0 || !verdict.place ||
        profile_.places()[*verdict.place].kind != CodePlace::Kind::kBefore) {
      return false;
    }
    int64_t all_ns = 0;
    int64_t own_ns = 0;
    for (const FunctionTime& function : analysis_.sampled) AddTime(all_ns, function.time_ns);
    for (const FunctionTime& function : verdict.functions) AddTime(own_ns, function.time_ns);
    const int64_t period_ns = all_ns / static_cast<int64_t>(samples_.count());
    return verdict.delay_ns / 20 > period_ns && own_ns < verdict.delay_ns / 5;
  }

  // Ranks that are late in turn differ in no total, but the critical path follows them.
  void NameFunctions(Verdict& verdict) const {
    std::map<uint32_t, std::map<uint32_t, int64_t>> by_chain;
    std::map<uint32_t, int64_t> critical_ns;
    for (const auto& [key, time] : samples_.times()) {
      const Row& row = profile_.rows()[key.first];
      if (row.place != verdict.place) continue;
      by_chain[key.second][row.rank] = time.all_ns;
      AddTime(critical_ns[key.second], time.critical_ns);
    }
    std::vector<FunctionTime>& functions = verdict.functions;
    for (const auto& [chain, by_rank] : by_chain) {
      const int64_t ns = verdict.moves ? critical_ns[chain] - Extra(by_rank, ranks_)
                                       : Extra(by_rank, verdict.ranks);
      if (ns > 0) functions.push_back({samples_.chains()[chain], ns});
    }
    verdict.off_cpu = IsOffCpu(verdict);
    if (verdict.off_cpu) functions.clear();
    SortLongestFirst(functions);
    functions.resize(std::min(functions.size(), kMaxFunctions));
    while (!functions.empty() && functions.back().time_ns < functions.front().time_ns / 5) {
      functions.pop_back();
    }
  }

  void Explain(Verdict& verdict) const {
    for (const Efficiency::SlowHost& host : analysis_.efficiency.slow_hosts) {
      if (verdict.ranks.size() > 1 && std::ranges::includes(host.ranks, verdict.ranks)) {
        verdict.host = host.host;
      }
    }
    NameFunctions(verdict);
  }

  // Whose the waiting is that begins in one place.
  Verdict Accuse(uint32_t place) const {
    Verdict verdict{.place = place};
    const int64_t most_ns = std::ranges::max(rows_[place], {}, &Row::caused_ns)->caused_ns;
    int64_t least_wait_ns = kNeverNs;
    for (const Row* row : rows_[place]) {
      if (row->caused_ns < most_ns / 3 || row->caused_ns == 0) continue;
      verdict.ranks.push_back(row->rank);
      AddTime(verdict.time_ns, row->caused_ns);
      least_wait_ns = std::min(least_wait_ns, analysis_.ranks[row->rank].wait_ns);
    }
    std::ranges::sort(verdict.ranks);
    verdict.delay_ns = ExtraAt(place, verdict.ranks);
    const bool stands_out = StandOut(verdict, place, most_ns);
    verdict.kind = stands_out ? Kind::kLateRank : Kind::kWaiting;
    verdict.moves = !stands_out || (verdict.ranks.size() > 1 &&
                                    least_wait_ns >= analysis_.wait_ns / std::ssize(ranks_) / 2);
    if (rows_[place].size() * 2 <= ranks_.size() + verdict.ranks.size()) {
      verdict.delay_ns -= std::min(verdict.delay_ns, OthersInstead(verdict.ranks));
    }
    if (!stands_out) verdict.delay_ns = 0;
    return verdict;
  }

  void JudgeWaiting() {
    // Where several of a rank's lanes wait at once, the rank loses that time only once.
    int64_t caused_ns = 0;
    for (const RankAnalysis& rank : analysis_.ranks) AddTime(caused_ns, rank.caused_ns);
    const double scale = Ratio(analysis_.wait_ns, caused_ns);
    const std::vector<PlaceTime> places = Places(&Row::caused_ns);
    int64_t all_ns = 0;
    for (const PlaceTime& place : places) AddTime(all_ns, Times(place.time_ns, scale));
    for (size_t at = 0; at < std::min(places.size(), kMaxPlaces); ++at) {
      Verdict verdict = Accuse(places[at].place);
      const bool named = verdict.kind == Kind::kLateRank;
      verdict.time_ns = Times(named ? verdict.time_ns : places[at].time_ns, scale);
      if (!Matters(verdict.time_ns, named ? kNamedShare : kGeneralShare)) {
        // Much waiting is worth a word even if it begins all over the program.
        if (at != 0 || !Matters(all_ns, kGeneralShare)) continue;
        if (!Matters(verdict.time_ns, kNamedShare / 2)) verdict.kind = Kind::kWaiting;
      }
      Explain(verdict);
      verdicts_.push_back(std::move(verdict));
    }
  }

  // Unless the waiting that they cause has been told.
  void JudgeSlowRanks() {
    Verdict verdict{.kind = Kind::kSlowRank};
    const std::vector<Efficiency::SlowRank>& slow = analysis_.efficiency.slow_ranks;
    for (const Efficiency::SlowRank& rank : slow) {
      if (rank.extra_ns >= slow.front().extra_ns / 2) verdict.ranks.push_back(rank.rank);
    }
    if (slow.empty() || std::ranges::any_of(verdicts_, [&](const Verdict& other) {
          return std::ranges::count(other.ranks, slow.front().rank) != 0;
        })) {
      return;
    }
    std::ranges::sort(verdict.ranks);
    verdict.time_ns =
        Times(slow.front().extra_ns, static_cast<double>(ranks_.size() - verdict.ranks.size()));
    if (!Matters(verdict.time_ns, kNamedShare, verdict.kind)) return;
    for (uint32_t place = 0; place < rows_.size(); ++place) {
      if (profile_.places()[place].kind == CodePlace::Kind::kCall || !IsOfProgram(place)) continue;
      if (const int64_t ns = ExtraAt(place, verdict.ranks); ns > verdict.delay_ns) {
        verdict.place = place;
        verdict.delay_ns = ns;
      }
    }
    Explain(verdict);
    verdicts_.push_back(std::move(verdict));
  }

  // Unless they are only how a late rank shows.
  void JudgeSteps() {
    int64_t explained_ns = 0;
    for (const Verdict& verdict : verdicts_) AddTime(explained_ns, verdict.time_ns);
    const Steps& steps = analysis_.steps;
    for (const auto& [kind, extra_ns] : {std::pair(Kind::kWarmUp, steps.warm_up_extra_ns),
                                         std::pair(Kind::kSlowSteps, steps.outlier_extra_ns)}) {
      const int64_t ns =
          std::min(Times(extra_ns, static_cast<double>(ranks_.size())), analysis_.traced_ns);
      if (Matters(ns, kGeneralShare) && explained_ns < ns / 3) verdicts_.push_back({kind, ns});
    }
  }

  void AddTotal(Kind kind, const std::vector<PlaceTime>& places, int64_t most_ns) {
    int64_t all_ns = 0;
    for (const PlaceTime& place : places) AddTime(all_ns, place.time_ns);
    const int64_t ns = std::min(all_ns, most_ns);
    if (!Matters(ns, kGeneralShare)) return;
    verdicts_.push_back({.kind = kind,
                         .time_ns = ns,
                         .place = places.front().place,
                         .place_ns = Times(places.front().time_ns, Ratio(ns, all_ns))});
  }

  void JudgeMpi() {
    AddTotal(Kind::kMpiTime, Places([](const Row& row) { return row.count != 0 ? row.own_ns : 0; }),
             analysis_.traced_ns - analysis_.wait_ns);
  }

  // What begins on another rank has been told as waiting for that rank.
  void JudgeGpus() {
    int64_t ns = 0;
    for (const RankAnalysis& rank : analysis_.ranks) {
      AddTime(ns, std::min({rank.gpu_wait_ns, rank.gpu_caused_ns, rank.traced_ns - rank.wait_ns}));
    }
    AddTotal(Kind::kGpuWait, Places(&Row::gpu_caused_ns), ns);
  }

  const Profile& profile_;
  const Samples& samples_;
  const Analysis& analysis_;
  std::vector<std::vector<const Row*>> rows_;  // By place.
  std::vector<uint32_t> ranks_;                // That take part, unlike a data loader.
  std::vector<Verdict> verdicts_;
};

}  // namespace

std::vector<Verdict> FindVerdicts(const Profile& profile, const Samples& samples,
                                  const Analysis& analysis) {
  return Judge(profile, samples, analysis).Decide();
}

}  // namespace libprof
