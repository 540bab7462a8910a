#include "merge/analyse/findings/thread_findings.h"

#include <utility>

#include "merge/base/numbers.h"

namespace libprof {
namespace {

// The samples' noise must not make the parts larger than their whole.
void FitInto(int64_t room_ns, std::vector<FunctionTime>& parts) {
  int64_t all_ns = 0;
  for (const FunctionTime& part : parts) AddTime(all_ns, part.time_ns);
  if (all_ns <= room_ns) return;
  for (FunctionTime& part : parts) part.time_ns = Scaled(part.time_ns, Ratio(room_ns, all_ns));
}

class ThreadSearch {
 public:
  explicit ThreadSearch(const Evidence& evidence)
      : evidence_(evidence),
        profile_(evidence.profile),
        samples_(evidence.samples),
        analysis_(evidence.analysis),
        threads_(analysis_.threads) {}

  std::vector<Finding> Find() {
    FindIo();
    FindCrowding();
    FindSerialSection();
    FindThreadImbalance();
    FindPageFaults();
    FindOutsideMpi();
    return std::move(findings_);
  }

 private:
  using Entry = Samples::Entry;

  bool Trains() const {
    return analysis_.has_framework ||
           std::ranges::any_of(analysis_.training.ranks,
                               [](const auto& rank) { return rank.second.steps != 0; });
  }

  // Of the ranks that lose a fair part of what the worst one does.
  template <typename Cost>
  Finding Among(Finding::Kind kind, Cost cost_of) const {
    Finding finding{.kind = kind};
    const auto cost = [&](uint32_t rank) {
      const int64_t ns = analysis_.ranks[rank].is_shown ? cost_of(threads_.ranks[rank]) : 0;
      return kind == Finding::Kind::kOutsideMpi ? ns
                                                : std::min(ns, analysis_.ranks[rank].traced_ns);
    };
    int64_t most_ns = 0;
    for (uint32_t rank = 0; rank < threads_.ranks.size(); ++rank)
      most_ns = std::max(most_ns, cost(rank));
    for (uint32_t rank = 0; rank < threads_.ranks.size(); ++rank) {
      if (cost(rank) <= most_ns / 3) continue;
      finding.ranks.push_back(rank);
      AddTime(finding.time_ns, cost(rank));
    }
    return finding;
  }

  // It takes several samples, and a share of the time of the ranks that it is about.
  bool Matters(const Finding& finding) const {
    int64_t traced_ns = 0;
    for (const uint32_t rank : finding.ranks) AddTime(traced_ns, analysis_.ranks[rank].traced_ns);
    return finding.time_ns >= std::max(Finding::kLeastNs, 5 * samples_.MeanWeightNs()) &&
           Ratio(finding.time_ns, traced_ns) >= kGeneralShare;
  }

  // Its gain, with the samples in that state gone from its ranks.
  void FixState(Finding& finding, ThreadState state) const {
    const auto is_of = [&](const Entry& entry) {
      return entry.state == state &&
             std::ranges::binary_search(finding.ranks, profile_.rows()[entry.row].rank);
    };
    evidence_.PredictGain(finding, {{{.shares = Shares::OfSamples(profile_, samples_, is_of)}}});
  }

  // Likewise, with that much of each rank's time gone from all of its code alike.
  template <typename Cost>
  void FixEvenly(Finding& finding, Cost cost_of) const {
    const auto share = [&](const Profile::Row& row) {
      if (!profile_.LocationOf(row).IsCode() ||
          !std::ranges::binary_search(finding.ranks, row.rank))
        return 0.0;
      return Ratio(std::invoke(cost_of, threads_.ranks[row.rank]),
                   analysis_.ranks[row.rank].outside_ns);
    };
    evidence_.PredictGain(finding, {{{.shares = Shares::OfRows(profile_, share)}}});
  }

  // Adds it, with the functions of the samples that `is_of` it.
  template <typename Test>
  void Add(Finding finding, Test is_of) {
    std::map<uint32_t, int64_t> chains;
    std::map<uint32_t, int64_t> files;
    for (const Entry& entry : samples_.entries()) {
      if (!is_of(entry) ||
          !std::ranges::binary_search(finding.ranks, profile_.rows()[entry.row].rank))
        continue;
      if (entry.chain != Samples::kNoChain) AddTime(chains[entry.chain], entry.time.all_ns);
      if (entry.file != 0) AddTime(files[entry.file], entry.time.all_ns);
    }
    for (const auto& [chain, ns] : chains)
      finding.functions.push_back({samples_.chains()[chain], ns});
    KeepMainFunctions(finding.functions);
    FitInto(finding.time_ns, finding.functions);
    const auto file =
        std::ranges::max_element(files, {}, [](const auto& any) { return any.second; });
    if (finding.kind == Finding::Kind::kIo && file != files.end())
      finding.file = samples_.FileName(file->first);
    findings_.push_back(std::move(finding));
  }

  void FindIo() {
    Finding finding = Among(Finding::Kind::kIo, [](const RankThreads& rank) {
      return rank.states ? rank.states->io_ns : 0;
    });
    if (!Matters(finding)) return;
    FixState(finding, ThreadState::kIo);
    Add(std::move(finding), [](const Entry& entry) {
      return entry.role == ThreadRole::kMain && entry.state == ThreadState::kIo;
    });
  }

  void FindCrowding() {
    Finding finding = Among(Finding::Kind::kBinding, [](const RankThreads& rank) {
      return rank.states && rank.IsCrowded() ? rank.states->preempted_ns : 0;
    });
    if (!Matters(finding)) return;
    FixState(finding, ThreadState::kPreempted);
    findings_.push_back(std::move(finding));
  }

  // Between a framework's operators runs its script, which no thread could share.
  void FindSerialSection() {
    if (Trains()) return;
    Finding finding = Among(Finding::Kind::kSerialSection,
                            [](const RankThreads& rank) { return rank.serial_idle_ns; });
    if (!Matters(finding)) return;
    FixEvenly(finding, &RankThreads::serial_idle_ns);
    // A large private array fills the part of the stack that a sample copies. Such a sample is
    // taken to be in a region if the workers run its function too.
    std::set<std::string_view> of_workers;
    for (const Entry& entry : samples_.entries()) {
      if (entry.role == ThreadRole::kWorker && entry.chain != Samples::kNoChain)
        of_workers.insert(samples_.chains()[entry.chain].front());
    }
    Add(std::move(finding), [&](const Entry& entry) {
      return entry.role == ThreadRole::kMain && !entry.is_in_region &&
             !(entry.is_truncated && entry.chain != Samples::kNoChain &&
               of_workers.contains(samples_.chains()[entry.chain].front()));
    });
  }

  void FindThreadImbalance() {
    Finding finding = Among(Finding::Kind::kThreadImbalance,
                            [](const RankThreads& rank) { return rank.region_idle_ns; });
    if (!Matters(finding)) return;
    FixEvenly(finding, &RankThreads::region_idle_ns);
    uint32_t largest = 0;
    for (const RankThreads& rank : threads_.ranks)
      largest = std::max(largest, rank.own_regions.threads);
    // A region that uses only some of the threads leaves the others idle.
    const auto idle_ns = [&](const ThreadSummary::Region& region) {
      return static_cast<double>(region.time_ns) * largest - static_cast<double>(region.work_ns);
    };
    const auto worst = std::ranges::max_element(threads_.regions, {}, idle_ns);
    finding.region = static_cast<uint32_t>(worst - threads_.regions.begin());
    finding.functions = {{{worst->source.Function()}, worst->time_ns}};
    findings_.push_back(std::move(finding));
  }

  // With no samples of the kernel's time, the least that a fault takes stands in.
  void FindPageFaults() {
    constexpr int64_t kLeastNsPerFault = 250;
    const auto cost = [](const RankThreads& rank) {
      const int64_t least_ns =
          TickScale::Clamp(static_cast<double>(rank.churned_faults) * kLeastNsPerFault);
      return least_ns != 0 && rank.states ? std::max(least_ns, rank.states->kernel_ns) : least_ns;
    };
    Finding finding = Among(Finding::Kind::kPageFaults, cost);
    if (Ratio(finding.time_ns, analysis_.traced_ns) < kNamedShare / 2 && !Matters(finding)) return;
    FixEvenly(finding, cost);
    Add(std::move(finding),
        [](const Entry& entry) { return entry.state == ThreadState::kInKernel; });
  }

  // The traced time leaves this out, so it is held against the processes' lives. MPI starts when
  // the last rank comes, and the job ends with its last.
  void FindOutsideMpi() {
    // Importing a framework always takes some seconds.
    const int64_t least_ns = Trains() ? 60'000'000'000 : 1'000'000'000;
    if (analysis_.is_narrowed) return;
    Finding finding = Among(Finding::Kind::kOutsideMpi, [&](const RankThreads& rank) {
      const int64_t ns = rank.before_mpi_ns + rank.after_mpi_ns;
      return ns >= least_ns ? ns : 0;
    });
    int64_t lives_ns = 0;
    int64_t before_ns = 0;
    int64_t after_ns = 0;
    for (const RankThreads& rank : threads_.ranks) {
      AddTime(lives_ns, rank.lifetime_ns.value_or(0));
      before_ns = std::max(before_ns, rank.before_mpi_ns);
      after_ns = std::max(after_ns, rank.after_mpi_ns);
    }
    finding.gain_ns = before_ns + after_ns;
    if (Ratio(finding.time_ns, lives_ns) >= kGeneralShare) findings_.push_back(std::move(finding));
  }

  const Evidence& evidence_;
  const Profile& profile_;
  const Samples& samples_;
  const Analysis& analysis_;
  const ThreadSummary& threads_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> FindInThreads(const Evidence& evidence) {
  return ThreadSearch(evidence).Find();
}

// Its part of the run is its share of the threads' CPU time, of the time that the ranks run.
std::optional<Finding> FindHotspot(const Analysis& analysis) {
  constexpr uint64_t kLeastSamples = 20;
  constexpr double kLeastShare = 0.05;
  const SampleSummary& samples = analysis.samples;
  if (samples.functions.empty() || samples.count < kLeastSamples) return std::nullopt;
  Finding finding{.kind = Finding::Kind::kHotspot,
                  .gain_unavailable = {Diagnostic::Code::kNoFault}};
  int64_t running_ns = 0;
  for (uint32_t rank = 0; rank < analysis.ranks.size(); ++rank) {
    const RankThreads& own = analysis.threads.ranks[rank];
    if (own.states && analysis.ranks[rank].is_shown)
      AddTime(running_ns, std::min(own.states->running_ns, analysis.ranks[rank].traced_ns));
  }
  int64_t cpu_ns = samples.named_ns;
  AddTime(cpu_ns, samples.unnamed_ns);
  const SampleSummary::Function& hottest = samples.functions.front();
  finding.time_ns =
      TickScale::Clamp(static_cast<double>(running_ns) * Ratio(hottest.time_ns, cpu_ns));
  if (Ratio(finding.time_ns, analysis.traced_ns) < kLeastShare) return std::nullopt;
  for (const SampleSummary::Function& function : samples.functions) {
    if (function.time_ns >= hottest.time_ns / 5)
      finding.functions.push_back({{function.name}, function.time_ns});
  }
  KeepMainFunctions(finding.functions);
  return finding;
}

void KeepMainFunctions(std::vector<FunctionTime>& functions) {
  constexpr size_t kMaxFunctions = 3;
  // A worker's stack ends at its region, and so joins the longest one that goes on from there.
  SortLongestFirst(functions);
  functions.resize(std::min(functions.size(), 10 * kMaxFunctions));
  for (FunctionTime& part : functions) {
    const auto whole = std::ranges::find_if(functions, [&](const FunctionTime& any) {
      return any.time_ns != 0 && any.chain.size() > part.chain.size() &&
             std::equal(part.chain.begin(), part.chain.end(), any.chain.begin());
    });
    if (whole != functions.end()) AddTime(whole->time_ns, std::exchange(part.time_ns, 0));
  }
  SortLongestFirst(functions);
  functions.resize(std::min(functions.size(), kMaxFunctions));
  while (!functions.empty() && functions.back().time_ns < functions.front().time_ns / 5)
    functions.pop_back();
}

}  // namespace libprof
