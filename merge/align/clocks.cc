#include "merge/align/clocks.h"

#include <fmt/format.h>

#include <limits>

#include "merge/align/exits.h"
#include "merge/align/repair.h"
#include "merge/base/words.h"

namespace libprof {
namespace {

constexpr int kMaxRepairs = 24;
// Ranks return from MPI_Init closer together than this.
constexpr int64_t kStartupSpreadNs = 100'000'000;

struct Survey final : BoundObserver {
  explicit Survey(size_t domains) : links(domains), exits(domains) {}
  void OnBound(const Bound& bound) override { links.Add(bound); }
  void OnExits(std::span<const Moment> moments) override { exits.Add(moments); }

  Links links;
  ExitSamples exits;
};

struct Check final : BoundObserver {
  Check(size_t domains, Repair& pending) : links(domains), repair(pending) {}
  void OnBound(const Bound& bound) override {
    links.Add(bound);
    repair.Add(bound);
  }

  Links links;
  Repair& repair;
};

class Aligner {
 public:
  Aligner(Run& run, const std::function<void(double)>& on_progress)
      : run_(run), on_progress_(on_progress), domains_(FindDomains(run)) {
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
      nccl_ = ReadNcclLog(run_, on_progress_);
      GuessFromStartup();
      Fit();
      RepairAndMeasure();
    }
    const auto begin_ns = static_cast<double>(RunSpan().begin_ns);
    for (Domain& domain : domains_) domain.scale = domain.scale.Tilted(-begin_ns, 0);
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

  // What it finds damaged is found again, and reported, by the pass that the command makes.
  void Pass(BoundObserver& observer) {
    Publish();
    ReadContext context(run_.ChunkBytes(), on_progress_);
    FindBounds(run_, domains_, context, *nccl_, observer);
    ++run_.clocks.passes;
  }

  // When MPI_Init first returned there. A world that was spawned later does not count, and nor does
  // a process that waited for no other.
  std::optional<int64_t> StartupOf(const Domain& domain) const {
    std::optional<int64_t> earliest;
    for (const uint32_t index : domain.ranks) {
      const RankTrace& rank = run_.ranks[index];
      if (rank.process.world != 0 || rank.process.mpi_alone || !rank.startup_ticks) continue;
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
      domain.scale = domain.scale.Tilted(static_cast<double>(*reference - *own), 0);
    }
  }

  void Fit() {
    Survey survey(domains_.size());
    Pass(survey);
    survey.links.Finish();
    const Span span = RunSpan();
    const std::vector<Line> lines = FitLines(survey.links, survey.exits.Guesses(span), span);
    for (size_t at = 0; at < domains_.size(); ++at) {
      domains_[at].scale = domains_[at].scale.Tilted(lines[at].offset_ns, lines[at].drift);
      run_.clocks.clocks[at].drift = 1 / (1 + lines[at].drift) - 1;
    }
  }

  void RepairAndMeasure() {
    Repair repair(domains_.size(), RunSpan());
    for (int repairs = 0;; ++repairs) {
      Check check(domains_.size(), repair);
      Pass(check);
      if (repair.backwards() != 0 && repairs < kMaxRepairs && Bend(repair.Solve())) continue;
      check.links.Finish();
      NoteUncertainties(check.links.Uncertainties(), repair.worst_ns());
      break;
    }
    if (repair.backwards() == 0) return;
    run_.warnings.push_back(fmt::format(
        "the hosts' clocks could not be fully aligned: data still arrives before it was sent, {} "
        "and by up to {}.\nA clock may have jumped, as when a virtual machine is paused or moved. "
        "If it happens again, profile with LIBPROF_CLOCK=system.",
        Count(repair.backwards(), "time"), Duration(repair.worst_ns())));
  }

  bool Bend(const std::optional<Repair::Shifts>& shifts) {
    if (!shifts) return false;
    int64_t largest_ns = 0;
    for (size_t at = 0; at < domains_.size(); ++at) {
      const std::vector<TickScale::Shift>& own = (*shifts)[at];
      domains_[at].scale = domains_[at].scale.Bent(own);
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
    run_.warnings.push_back(fmt::format(
        "the clock of {} is only roughly aligned with that of rank {}: no traced data flowed both "
        "ways between them.\nDurations are right, but times between those hosts may be off. {} "
        "near the start and one near the end would tie them together.",
        Ranks(unlinked), run_.ranks.front().process.rank,
        run_.ranks.front().process.UsesMpi() ? "An MPI_Barrier"
                                             : "With CUPTI on, an ncclAllReduce"));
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
  const std::function<void(double)>& on_progress_;
  std::vector<Domain> domains_;
  std::unique_ptr<NcclLog> nccl_;
};

}  // namespace

void AlignClocks(Run& run, const std::function<void(double)>& on_progress) {
  Aligner(run, on_progress).Align();
}

}  // namespace libprof
