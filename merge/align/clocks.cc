#include "merge/align/clocks.h"

#include "merge/align/evidence.h"
#include "merge/align/fit.h"
#include "merge/align/repair.h"

namespace libprof {
namespace {

constexpr int kMaxRepairs = 24;
// Ranks return from MPI_Init closer together than this.
constexpr int64_t kStartupSpreadNs = 100'000'000;

// The leader solves, and tells the others each new set of scales.
class Aligner {
 public:
  Aligner(Run& run, Executor& executor)
      : run_(run), executor_(executor), domains_(FindDomains(run)) {
    run.clocks = {};
    for (const Domain& domain : domains_) {
      ClockQuality::Clock& clock = run.clocks.clocks.emplace_back();
      clock.host = run.ranks[domain.ranks.front()].process.host;
      for (const uint32_t rank : domain.ranks) clock.ranks.push_back(run.ranks[rank].process.rank);
      clock.uncertainty_ns = 0;
    }
  }

  void Align() {
    if (domains_.size() > 1) {
      GuessFromStartup();
      Publish();
      const Job job(run_, executor_);
      const ClockEvidence evidence(job, domains_);
      Fit(job, evidence);
      RepairAndMeasure(job, evidence);
    }
    const auto begin_ns = static_cast<double>(RunSpan().begin_ns);
    for (Domain& domain : domains_) domain.scale = domain.scale.AffineCorrected(-begin_ns, 0);
    Publish();
    NoteOffsets();
  }

 private:
  void Publish() {
    for (const Domain& domain : domains_) {
      for (const uint32_t rank : domain.ranks) run_.ranks[rank].scale = domain.scale;
    }
  }

  Span RunSpan() const {
    Span span{std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min()};
    for (const Domain& domain : domains_) {
      for (const uint32_t index : domain.ranks) {
        const RankTrace& rank = run_.ranks[index];
        span.begin_ns = std::min(span.begin_ns, domain.scale.Time(rank.process.start.ticks));
        const uint64_t end_ticks = std::max(rank.last_clock.ticks, rank.end_ticks);
        span.end_ns = std::max(span.end_ns, domain.scale.Time(end_ticks));
      }
    }
    return span;
  }

  // The leader gets the links, and adds to `repair` if there is one.
  //
  // A domain keeps only its first few links. Those of wide collectives go in last: they are mostly
  // loose, and one shard's would crowd out the next shard's messages.
  Links Pass(const Job& job, const ClockEvidence& evidence, Repair* repair, const Span& span) {
    Links links(domains_.size());
    Links wide_links(domains_.size());
    job.ReduceShards(
        [&](uint32_t shard) {
          Links own_links(domains_.size());
          Links own_wide_links(domains_.size());
          std::optional<Repair> own_repair;
          evidence.Read(shard, [&](ClockEvidence::Reach reach, std::span<const Bound> bounds) {
            (reach == ClockEvidence::Reach::kPair ? own_links : own_wide_links).Add(bounds);
            if (repair == nullptr || bounds.empty()) return;
            if (!own_repair) own_repair.emplace(domains_.size(), span);
            for (const Bound& bound : bounds) own_repair->Add(bound);
          });
          return std::tuple(own_links.Corners(), own_wide_links.Corners(),
                            own_repair ? own_repair->Export() : Repair::Share());
        },
        [&](const auto& share) {
          const auto& [corners, wide_corners, repair_share] = share;
          links.Add(corners);
          wide_links.Add(wide_corners);
          if (repair != nullptr) repair->Add(repair_share);
        });
    links.Add(wide_links.Corners());
    links.Finish();
    ++run_.clocks.passes;
    return links;
  }

  // When MPI_Init first returned there. A world that was spawned later does not count, and nor does
  // a process that waited for no other.
  std::optional<int64_t> StartupOf(const Domain& domain) const {
    std::optional<int64_t> earliest;
    for (const uint32_t index : domain.ranks) {
      const RankTrace& rank = run_.ranks[index];
      if (rank.process.world != 0 || !rank.process.UsesMpi() || rank.process.mpi_alone ||
          !rank.startup_ticks)
        continue;
      const int64_t ns = domain.scale.Time(*rank.startup_ticks);
      earliest = std::min(earliest.value_or(ns), ns);
    }
    return earliest;
  }

  // A pass holds every message that seems to be in flight, so a time of day that is far off would
  // have it hold them all.
  void GuessFromStartup() {
    const std::optional<int64_t> reference = StartupOf(domains_.front());
    for (Domain& domain : domains_) {
      const std::optional<int64_t> own = StartupOf(domain);
      if (!reference || !own || std::abs(*reference - *own) < kStartupSpreadNs) continue;
      domain.scale = domain.scale.AffineCorrected(static_cast<double>(*reference - *own), 0);
    }
  }

  void Fit(const Job& job, const ClockEvidence& evidence) {
    const Span span = RunSpan();
    const Links links = Pass(job, evidence, nullptr, span);
    const std::vector<Line> lines =
        executor_.OnLeader([&] { return FitLines(links, evidence.exits().Guesses(span), span); });
    for (size_t at = 0; at < domains_.size(); ++at) {
      domains_[at].scale = domains_[at].scale.AffineCorrected(lines[at].offset_ns, lines[at].drift);
      run_.clocks.clocks[at].drift = 1 / (1 + lines[at].drift) - 1;
    }
  }

  void RepairAndMeasure(const Job& job, const ClockEvidence& evidence) {
    const Span span = RunSpan();
    Repair repair(domains_.size(), span);
    for (int repairs = 0;; ++repairs) {
      const Links links = Pass(job, evidence, &repair, span);
      const auto solve = [&] {
        return repair.backwards() != 0 && repairs < kMaxRepairs ? repair.Solve() : std::nullopt;
      };
      if (Correct(executor_.OnLeader(solve))) continue;
      NoteUncertainties(links.Uncertainties(), repair.worst_ns());
      break;
    }
    if (repair.backwards() == 0) return;
    run_.clocks.diagnostics.push_back({.code = Diagnostic::Code::kRunsBackwards,
                                       .count = repair.backwards(),
                                       .time_ns = repair.worst_ns()});
  }

  bool Correct(const std::optional<Repair::Shifts>& shifts) {
    if (!shifts) return false;
    int64_t largest_ns = 0;
    for (size_t at = 0; at < domains_.size(); ++at) {
      const std::vector<TickScale::Shift>& own = (*shifts)[at];
      domains_[at].scale = domains_[at].scale.PiecewiseCorrected(own);
      for (const TickScale::Shift& shift : own) largest_ns = std::max(largest_ns, shift.by_ns);
    }
    run_.clocks.repair_ns += largest_ns;
    return true;
  }

  // The links' limits hold for a steady drift. The repair shows how far from steady it was.
  void NoteUncertainties(const std::vector<std::optional<int64_t>>& limits, int64_t unrepaired_ns) {
    ClockQuality& quality = run_.clocks;
    std::vector<uint32_t> unlinked;
    int64_t largest_ns = 0;
    for (size_t at = 1; at < domains_.size(); ++at) {
      ClockQuality::Clock& clock = quality.clocks[at];
      clock.uncertainty_ns = limits[at];
      if (clock.uncertainty_ns) {
        *clock.uncertainty_ns += quality.repair_ns + unrepaired_ns;
        largest_ns = std::max(largest_ns, *clock.uncertainty_ns);
      } else {
        unlinked.insert(unlinked.end(), clock.ranks.begin(), clock.ranks.end());
      }
    }
    quality.uncertainty_ns = largest_ns;
    if (unlinked.empty()) return;
    quality.uncertainty_ns.reset();
    std::ranges::sort(unlinked);
    const ProcessInfo& first = run_.ranks.front().process;
    using enum Diagnostic::Code;
    quality.diagnostics.push_back(
        {first.UsesMpi() ? kClocksUnlinkedByMpi : kClocksUnlinkedByNccl, "", unlinked, first.rank});
  }

  void NoteOffsets() {
    // The time of day at which the run began, by a domain's clock.
    const auto epoch = [&](const Domain& domain) {
      const ProcessInfo& process = run_.ranks[domain.ranks.front()].process;
      return process.start_unix_ns - static_cast<uint64_t>(domain.scale.Time(process.start.ticks));
    };
    for (size_t at = 0; at < domains_.size(); ++at) {
      run_.clocks.clocks[at].offset_ns =
          static_cast<int64_t>(epoch(domains_[at]) - epoch(domains_.front()));
    }
  }

  Run& run_;
  Executor& executor_;
  std::vector<Domain> domains_;
};

}  // namespace

void AlignClocks(Run& run, Executor& executor) { Aligner(run, executor).Align(); }

}  // namespace libprof
