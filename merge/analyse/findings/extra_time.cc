#include "merge/analyse/findings/extra_time.h"

#include <cmath>

#include "merge/analyse/findings/thread_findings.h"
#include "merge/base/numbers.h"

namespace libprof {
namespace {

using Entry = Samples::Entry;

// In standard errors of the samples.
constexpr double kSure = 2.5;
constexpr double kLikely = 1.3;

// The samples of some ranks, weighted so that they add up to one rank's exact time. A rank that
// waits has too many of them outside its calls, since taking one uses up a short wait.
struct RankGroup {
  std::vector<std::pair<const Entry*, double>> samples;
  double ns = 0;
  double count = 0;
};

template <typename Key>
struct Excess {
  Key key;
  double ns = 0;
  double error_ns = 0;
  double usual_ns = 0;  // Of the others.

  bool Exceeds(double errors) const { return ns > errors * error_ns; }
};

class Comparison {
 public:
  Comparison(const Profile& profile, const Samples& samples, const std::vector<uint32_t>& sections)
      : profile_(profile), samples_(samples), sections_(sections) {}

  // Of the mean of those ranks, by `time`, which is all of a row's own or its critical part.
  RankGroup GroupOf(const std::vector<uint32_t>& ranks, bool is_critical = false) const {
    const auto counts = [&](const Profile::Row& row) {
      return std::ranges::binary_search(sections_, profile_.SectionOf(row)) &&
             profile_.LocationOf(row).IsCode() && std::ranges::binary_search(ranks, row.rank);
    };
    const auto weight = [&](const Entry& entry) {
      return is_critical ? entry.time.critical_ns : entry.time.all_ns;
    };
    int64_t exact_ns = 0;
    for (const Profile::Row& row : profile_.rows()) {
      if (counts(row)) AddTime(exact_ns, is_critical ? row.critical_ns : row.own_ns);
    }
    RankGroup group;
    int64_t sampled_ns = 0;
    for (const Entry& entry : samples_.entries()) {
      if (!counts(profile_.rows()[entry.row]) || weight(entry) == 0) continue;
      const bool is_worker = entry.role == ThreadRole::kWorker;
      if (is_worker && entry.state == ThreadState::kPreempted) continue;
      group.samples.emplace_back(&entry, weight(entry));
      if (!is_worker) AddTime(sampled_ns, weight(entry));
      group.count += CountOf(entry) * Ratio(weight(entry), entry.time.all_ns);
    }
    const double factor = (sampled_ns != 0 ? Ratio(exact_ns, sampled_ns) : 1) /
                          static_cast<double>(is_critical ? 1 : std::max<size_t>(ranks.size(), 1));
    for (auto& [entry, ns] : group.samples) group.ns += ns *= factor;
    return group;
  }

  void Explain(const RankGroup& late, const RankGroup& usual, Finding& finding) const {
    // With no exact figure, as where the delay moves, the parties' difference stands in.
    const double extra_ns =
        finding.delay_ns != 0 ? static_cast<double>(finding.delay_ns) : late.ns - usual.ns;
    if (late.count < 2 || extra_ns <= 0) return;
    const auto causes = ExcessBy<Finding::Cause>(late, usual, [](const Entry& entry) {
      return entry.role != ThreadRole::kWorker ? std::optional(CauseOf(entry)) : std::nullopt;
    });
    if (causes.empty() || causes.front().ns < extra_ns / 5) return;
    finding.cause = causes.front().key;
    // On a busy host, a rank that has more work also waits longer for its core.
    if (finding.cause == Finding::Cause::kPreempted && causes.size() > 1 &&
        causes[1].ns > extra_ns / 4 && causes[1].Exceeds(kSure))
      finding.cause = causes[1].key;
    NameFunctions(late, usual, extra_ns, finding);
    if (finding.cause != Finding::Cause::kIo) return;
    const auto files = ExcessBy<uint32_t>(late, usual, [](const Entry& entry) {
      return entry.file != 0 ? std::optional(entry.file) : std::nullopt;
    });
    if (!files.empty()) finding.file = samples_.FileName(files.front().key);
  }

 private:
  // A thread that sleeps is looked at as often, though its samples are stored as one.
  double CountOf(const Entry& entry) const {
    constexpr int64_t kUsualWeightNs = 10'000'000;
    const auto count = static_cast<double>(entry.time.count);
    if (entry.state != ThreadState::kBlocked) return count;
    return std::max(count,
                    Ratio(entry.time.all_ns, std::max(samples_.MeanWeightNs(), kUsualWeightNs)));
  }

  static Finding::Cause CauseOf(const Entry& entry) {
    if (entry.state == ThreadState::kIo) return Finding::Cause::kIo;
    if (entry.state == ThreadState::kPreempted) return Finding::Cause::kPreempted;
    if (entry.state == ThreadState::kGc) return Finding::Cause::kGc;
    return entry.state == ThreadState::kBlocked && !entry.WaitsForWorkers()
               ? Finding::Cause::kBlocked
               : Finding::Cause::kCompute;
  }

  // The largest first.
  template <typename Key, typename KeyOf>
  static std::vector<Excess<Key>> ExcessBy(const RankGroup& late, const RankGroup& usual,
                                           KeyOf key_of) {
    std::map<Key, std::array<double, 2>> times_ns;
    const std::array groups{&late, &usual};
    for (size_t at = 0; at < groups.size(); ++at) {
      for (const auto& [entry, ns] : groups.at(at)->samples) {
        if (const std::optional<Key> key = key_of(*entry)) times_ns[*key].at(at) += ns;
      }
    }
    // Each party's whole is exact, so only its shares are uncertain.
    const auto variance = [](const RankGroup& group, double ns) {
      return std::max(ns * (group.ns - ns), 0.0) / std::max(group.count, 1.0);
    };
    std::vector<Excess<Key>> excess;
    for (const auto& [key, ns] : times_ns) {
      if (ns[0] > ns[1])
        excess.push_back(
            {key, ns[0] - ns[1], std::sqrt(variance(late, ns[0]) + variance(usual, ns[1])), ns[1]});
    }
    std::ranges::stable_sort(excess, std::greater(), &Excess<Key>::ns);
    return excess;
  }

  bool DiffersOnlyInSecondCaller(uint32_t chain, const RankGroup& usual) const {
    const Samples::Chain& own = samples_.chains()[chain];
    bool shares_caller = false;
    for (const auto& [entry, ns] : usual.samples) {
      if (entry->chain == chain) return false;
      if (entry->chain == Samples::kNoChain || own.size() < 3) continue;
      const Samples::Chain& theirs = samples_.chains()[entry->chain];
      shares_caller |= theirs.size() > 1 && theirs[0] == own[0] && theirs[1] == own[1];
    }
    return shares_caller;
  }

  // By their names alone, since the ranks may call one function from different places.
  void NameFunctions(const RankGroup& late, const RankGroup& usual, double extra_ns,
                     Finding& finding) const {
    using Named = Excess<std::string_view>;
    std::vector<Named> functions = ExcessBy<std::string_view>(late, usual, [&](const Entry& entry) {
      if (entry.chain == Samples::kNoChain) return std::optional<std::string_view>();
      return std::optional<std::string_view>(samples_.chains()[entry.chain].front());
    });
    std::erase_if(functions, [&](const Named& any) {
      // Where all ranks have several functions alike, one of those always leads by chance.
      const bool is_plain = any.ns > 2 * any.usual_ns || any.ns + any.usual_ns > late.ns / 2;
      return any.ns < extra_ns / 10 || !any.Exceeds(is_plain ? kLikely : kSure);
    });
    if (functions.empty()) return;
    finding.is_unsure =
        std::ranges::none_of(functions, [](const Named& any) { return any.Exceeds(kSure); });
    if (finding.is_unsure) {
      functions = {
          std::ranges::max(functions, {}, [](const Named& any) { return any.ns / any.error_ns; })};
    } else {
      std::erase_if(functions, [](const Named& any) { return !any.Exceeds(kSure); });
    }
    double all_ns = 0;
    double variance = 0;
    for (const Named& function : functions) {
      all_ns += function.ns;
      variance += function.error_ns * function.error_ns;
    }
    // The whole is exact. The parts never exceed it, and are taken to be all of it if they may be.
    const bool is_all = all_ns + (finding.is_unsure ? 0 : 2 * std::sqrt(variance)) >= extra_ns;
    const auto chains = ExcessBy<uint32_t>(late, usual, [](const Entry& entry) {
      return entry.chain != Samples::kNoChain ? std::optional(entry.chain) : std::nullopt;
    });
    for (const Named& function : functions) {
      const auto chain = std::ranges::find_if(chains, [&](const Excess<uint32_t>& any) {
        return samples_.chains()[any.key].front() == function.key;
      });
      // With several callers, which of them it is may be chance.
      if (chain != chains.end() && !chain->Exceeds(kSure)) finding.is_unsure = true;
      finding.functions.push_back(
          {chain != chains.end() ? samples_.chains()[chain->key]
                                 : Samples::Chain{std::string(function.key)},
           TickScale::Clamp(function.ns * (is_all ? extra_ns / all_ns : 1)),
           chain != chains.end() && DiffersOnlyInSecondCaller(chain->key, usual)});
    }
    KeepMainFunctions(finding.functions);
  }

  const Profile& profile_;
  const Samples& samples_;
  const std::vector<uint32_t>& sections_;
};

}  // namespace

void ExplainExtraTime(const Profile& profile, const Samples& samples,
                      const std::vector<uint32_t>& sections, const std::vector<uint32_t>& others,
                      Finding& finding) {
  if (finding.location && profile.locations()[*finding.location].kind == Location::Kind::kKernel) {
    finding.cause = Finding::Cause::kGpu;
    return;
  }
  const Comparison comparison(profile, samples, sections);
  comparison.Explain(comparison.GroupOf(finding.ranks, others.empty()),
                     comparison.GroupOf(others.empty() ? finding.ranks : others), finding);
}

void ExplainOwnTime(const Profile& profile, const Samples& samples,
                    const std::vector<uint32_t>& sections, Finding& finding) {
  const Comparison comparison(profile, samples, sections);
  comparison.Explain(comparison.GroupOf(finding.ranks), {}, finding);
}

}  // namespace libprof
