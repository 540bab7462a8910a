#include "merge/analyse/gains/what_if.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/base/symbols.h"

namespace libprof {
namespace {

using Code = Diagnostic::Code;
using Edit = Change::Edit;

// All time in MPI but that for files, and all in the kernels that communicate.
Edit IdealNetwork(const Profile& profile, const Analysis& analysis) {
  std::set<std::string_view> of_files;
  for (const DataMoved::Access& access : analysis.data.io) of_files.insert(access.name);
  return {.shares = Shares::OfRows(profile, [&](const Profile::Row& row) {
            const Location& location = profile.LocationOf(row);
            if (location.kind == Location::Kind::kKernel) return !location.IsWork();
            return location.kind == Location::Kind::kCall && !location.IsStartup() &&
                   !of_files.contains(location.name);
          })};
}

class ScenarioReader {
 public:
  ScenarioReader(const Scenario& scenario, const NamedRanges& ranges, const Run& run,
                 const Profile& profile, const Samples& samples, const Analysis& analysis)
      : scenario_(scenario),
        names_(scenario.Names()),
        ranges_(ranges),
        run_(run),
        profile_(profile),
        samples_(samples),
        analysis_(analysis) {}

  Change Read(std::vector<Diagnostic>& caveats) const {
    Change change{.latency_ns = scenario_.latency_ns};
    if (!scenario_.like_the_others.empty()) change.edits.push_back(LikeTheOthers());
    if (scenario_.balance) AddBalance(change, caveats);
    for (size_t at = 0; at < scenario_.speedups.size(); ++at)
      change.edits.push_back(
          {.shares = Named(at, caveats), .factor = 1 / scenario_.speedups[at].factor});
    if (scenario_.ideal_network) change.edits.push_back(IdealNetwork(profile_, analysis_));
    return change;
  }

 private:
  Edit LikeTheOthers() const {
    std::set<uint32_t> ranks;
    for (const uint32_t rank : scenario_.like_the_others) {
      const std::optional<uint32_t> index = run_.Find(static_cast<int32_t>(rank));
      if (!index) {
        throw Error(fmt::format(
            "--like-the-others names rank {}, which has no trace.\nThe run has ranks 0 to {}.",
            rank, run_.ranks.back().process.rank));
      }
      if (std::ranges::binary_search(analysis_.masters, *index)) {
        throw Error(fmt::format(
            "rank {} hands out the tasks, and so cannot be like the others.\nMake its code "
            "faster with --speedup.",
            rank));
      }
      ranks.insert(*index);
    }
    if (ranks.size() == run_.ranks.size())
      throw Error("--like-the-others leaves no other rank.\nName only the ranks that differ.");
    return {.kind = Edit::Kind::kLikeOthers,
            .shares = Shares::OfWork(profile_),
            .ranks = {ranks.begin(), ranks.end()}};
  }

  void AddBalance(Change& change, std::vector<Diagnostic>& caveats) const {
    const std::string name = scenario_.balance.value_or("");
    // Where the report finds that the delay moves between ranks, their totals are equal already.
    const bool moves = std::ranges::any_of(analysis_.findings, &Finding::moves);
    if (name.empty()) {
      change.edits.push_back(
          {moves ? Edit::Kind::kEven : Edit::Kind::kBalance, Shares::OfWork(profile_)});
    } else {
      change.edits.push_back({.kind = Edit::Kind::kBalance,
                              .shares = Named(names_.size() - 1, caveats),
                              .by_section = false});
    }
    AddThreadBalance(name, change);
  }

  // The threads of its parallel regions get equal work too.
  void AddThreadBalance(const std::string& name, Change& change) const {
    int64_t all_ns = 0;
    int64_t named_ns = 0;
    for (const ThreadSummary::Region& region : analysis_.threads.regions) {
      AddTime(all_ns, region.thread_ns - region.work_ns);
      if (name.empty() || IsNamed(region.source.Function(), name))
        AddTime(named_ns, region.thread_ns - region.work_ns);
    }
    if (named_ns == 0) return;
    const auto share = [&](const Profile::Row& row) {
      if (!profile_.LocationOf(row).IsCode()) return 0.0;
      return Ratio(named_ns, all_ns) * Ratio(analysis_.threads.ranks[row.rank].region_idle_ns,
                                             analysis_.ranks[row.rank].outside_ns);
    };
    change.edits.push_back({.shares = Shares::OfRows(profile_, share)});
  }

  Shares Named(size_t index, std::vector<Diagnostic>& caveats) const {
    constexpr uint64_t kEnoughSamples = 30;
    const std::string& name = names_[index];
    if (!ranges_[index].empty()) {
      Shares shares = Shares::OfWork(profile_);
      shares.ranges = ranges_[index];
      return shares;
    }
    const auto is_kernel = [&](const Location& location) {
      return location.kind == Location::Kind::kKernel &&
             (IsNamed(location.name, name) || KernelLabel(location.name) == name);
    };
    if (std::ranges::any_of(profile_.locations(), is_kernel))
      return Shares::OfRows(
          profile_, [&](const Profile::Row& row) { return is_kernel(profile_.LocationOf(row)); });
    const auto is_of = [&](const Samples::Entry& entry) {
      return (entry.queried >> index & 1) != 0;
    };
    uint64_t count = 0;
    for (const Samples::Entry& entry : samples_.entries())
      count += is_of(entry) ? entry.time.count : 0;
    // That option's value is optional, so it takes a run's name that follows it.
    const char* hint = name == scenario_.balance ? " If it is a run, put it before --balance." : "";
    if (count == 0) throw Error(NotFound(name) + hint);
    if (count < kEnoughSamples)
      caveats.push_back({.code = Code::kFewSamples, .detail = name, .count = count});
    return Shares::OfSamples(profile_, samples_, is_of);
  }

  std::string NotFound(const std::string& name) const {
    constexpr size_t kMaxListed = 6;
    std::map<std::string, int64_t> times_ns;
    for (const Samples::Entry& entry : samples_.entries()) {
      if (entry.chain != Samples::kNoChain)
        AddTime(times_ns[samples_.chains()[entry.chain].front()], entry.time.all_ns);
    }
    for (const Profile::Row& row : profile_.rows()) {
      const Location& location = profile_.LocationOf(row);
      if (location.kind == Location::Kind::kKernel)
        AddTime(times_ns[KernelLabel(location.name)], row.own_ns);
    }
    for (const CriticalPath::Region& region : analysis_.critical_path.regions)
      AddTime(times_ns[region.name], region.time_ns);
    std::vector<std::pair<int64_t, std::string>> longest;
    longest.reserve(times_ns.size());
    for (const auto& [own, ns] : times_ns) longest.emplace_back(-ns, ShellWord(Shortened(own)));
    std::ranges::sort(longest);
    std::vector<std::string> listed;
    for (size_t at = 0; at < std::min(longest.size(), kMaxListed); ++at)
      listed.push_back(longest[at].second);
    return fmt::format(
        "{} is not a sampled function, an NVTX range or a kernel of this run.\n{}", ShellWord(name),
        InfoOf(name).name == name ? "For MPI's own time, use --network ideal."
        : listed.empty() ? "It has none. Functions need samples, which --sample 0 turns off."
                         : fmt::format("The longest are {}.", fmt::join(listed, ", ")));
  }

  const Scenario& scenario_;
  const std::vector<std::string> names_;
  const NamedRanges& ranges_;
  const Run& run_;
  const Profile& profile_;
  const Samples& samples_;
  const Analysis& analysis_;
};

}  // namespace

void MeasureIdealNetwork(const Profile& profile, const Predict& predict, Analysis& analysis) {
  Efficiency& efficiency = analysis.efficiency;
  if (!efficiency.unavailable.empty() || !analysis.waits_unavailable.empty() ||
      analysis.is_kept_part)
    return;
  const int64_t gain_ns = predict({{IdealNetwork(profile, analysis)}}).value_or(0);
  efficiency.ideal_ns = std::clamp(efficiency.run_ns - gain_ns, efficiency.compute.max_ns,
                                   std::max(efficiency.run_ns, efficiency.compute.max_ns));
}

std::vector<Diagnostic> CaveatsAbout(const Run& run, const Schedule& schedule,
                                     const Analysis& analysis) {
  std::vector<Diagnostic> caveats;
  const auto caveat = [&](bool holds, Code code) {
    if (holds) caveats.push_back({code});
  };
  caveat(analysis.is_on_demand, Code::kDynamicSchedule);
  caveat(!run.missing_ranks.empty() || !run.unlisted_ranks.empty(), Code::kUntracedRanks);
  caveat(analysis.threads.RanksShareCores() ||
             std::ranges::any_of(analysis.threads.ranks, &RankThreads::IsCrowded),
         Code::kSharedCores);
  bool has_threads = false;
  for (uint32_t track = 0; track < analysis.tracks.size(); ++track) {
    const Track& own = analysis.tracks[track];
    has_threads =
        has_threads || (own.thread && own.calls != 0 && analysis.tracks.Main(own.rank) != track);
  }
  caveat(has_threads, Code::kSeveralCallers);
  caveat(!analysis.data.one_sided.empty(), Code::kOneSided);
  caveat(schedule.is_sample, Code::kReplayedSample);
  return caveats;
}

Prediction WhatIf(const Scenario& scenario, const NamedRanges& ranges, const Run& run,
                  const Profile& profile, const Samples& samples, const Predict& predict,
                  const Analysis& analysis) {
  Prediction prediction{.measured_ns = analysis.analysed_ns, .caveats = analysis.caveats};
  if (analysis.analysed_ns <= 0)
    throw Error("the run has no traced time to replay.\n`prof report` shows what it has.");
  const Change change =
      ScenarioReader(scenario, ranges, run, profile, samples, analysis).Read(prediction.caveats);
  const std::optional<int64_t> gain_ns = predict(change);
  if (!gain_ns) {
    throw Error(
        "this run is replayed in windows, and the change lies outside them.\nChoose its time with "
        "--window.");
  }
  if (!analysis.waits_unavailable.empty())
    prediction.caveats.push_back({Code::kRanksAsIndependent});
  if (std::ranges::any_of(analysis.findings, &Finding::is_from_gpu_waits))
    prediction.caveats.push_back({Code::kHostsHeldUp});
  if (analysis.is_kept_part) prediction.caveats.push_back({Code::kOnlyKeptPart});
  prediction.predicted_ns = prediction.measured_ns - *gain_ns;
  return prediction;
}

}  // namespace libprof
