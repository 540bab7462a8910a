#include "merge/api/scoping.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/analyse/training/phases.h"
#include "merge/base/error.h"
#include "merge/base/formatter.h"

namespace libprof {
namespace {

std::set<uint32_t> RangeNames(const Run& run) {
  std::set<uint32_t> all;
  for (const RankTrace& rank : run.ranks)
    all.insert(rank.range_names.begin(), rank.range_names.end());
  return all;
}

// Whether its calls show it waiting for other ranks: those of MPI, or of Gloo.
bool WaitsInCalls(const RankTrace& rank, const Catalog& catalog) {
  return (rank.process.UsesMpi() && !rank.process.mpi_alone) ||
         std::ranges::any_of(rank.sites, [&](uint32_t site) { return catalog.site(site).awaits; });
}

// Between other ranks, only NCCL's kernels show waiting.
bool HidesCommunication(const Run& run, const ActivitySummary& activities) {
  const auto waits = [&](const RankTrace& rank) { return WaitsInCalls(rank, run.catalog); };
  const auto is_timed = [](const NcclSummary::Row& row) { return row.timed.count != 0; };
  return run.world_size > 1 && std::ranges::none_of(run.ranks, waits) &&
         !(activities.nccl && std::ranges::any_of(activities.nccl->rows, is_timed));
}

}  // namespace

std::optional<uint32_t> RequireRange(const Job& job, const std::string& wanted,
                                     std::string_view option, std::string_view if_none) {
  constexpr size_t kMaxListedNames = 8;
  if (wanted.empty()) return std::nullopt;
  return job.executor.OnLeader([&] {
    if (const std::optional<uint32_t> name = job.run.FindRange(wanted)) return name;
    const std::set<uint32_t> all = RangeNames(job.run);
    std::vector<std::string> names;
    for (auto name = all.begin(); name != all.end() && names.size() < kMaxListedNames; ++name)
      names.push_back(ShellWord(Shortened(job.run.catalog.text(*name))));
    throw Error(
        fmt::format("{} names no NVTX range of this run: {}.\n{}", option, ShellWord(wanted),
                    names.empty() ? fmt::format("It has none. {}", if_none)
                                  : fmt::format("It has {}{}.", fmt::join(names, ", "),
                                                names.size() < all.size() ? " and more" : "")));
  });
}

Scope ScopeOf(const Job& job, const AnalysisOptions& options) {
  if (job.executor.leads()) options.part.RequirePartOf(job.run);
  const std::optional<uint32_t> region =
      RequireRange(job, options.region, "--region", "Choose a time with --window instead.");
  // The program's own steps may begin a little before those that were found.
  const bool is_whole = !region && !options.part.HasWindow() && options.step_range.empty();
  return Scope(job.run, options.part,
               region ? TimesInRange(job, *region) : std::vector<Intervals>(),
               is_whole ? FindEndOfSetUp(job).value_or(kLongAgoNs) : kLongAgoNs, FindPauses(job));
}

NamedRanges RangesOf(const Job& job, const std::vector<std::string>& names) {
  NamedRanges ranges;
  for (const std::string& name : names) {
    const std::optional<uint32_t> range = job.run.FindRange(name);
    ranges.push_back(range ? TimesInRange(job, *range) : std::vector<Intervals>());
  }
  return ranges;
}

void NoteScope(const Run& run, const Scope& scope, Summary& summary) {
  Analysis& analysis = summary.analysis;
  analysis.ranks.resize(run.ranks.size());
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank)
    analysis.ranks[rank].is_shown = scope.Shows(rank);
  analysis.has_region = scope.has_region();
  analysis.has_framework = run.IsOfFramework();
  analysis.is_kept_part = scope.has_dropped() && !scope.is_users_part();
  analysis.is_narrowed = scope.narrows_time() && !analysis.is_kept_part;
  if (scope.has_set_up()) analysis.training.set_up_ns = scope.set_up_end_ns();
  if (HidesCommunication(run, summary.activities)) {
    const bool is_jax = run.Framework().find("JAX") != std::string::npos;
    analysis.waits_unavailable = {is_jax ? Diagnostic::Code::kJaxHidesCollectives
                                         : Diagnostic::Code::kNoCommunication};
  }
  analysis.sees_all_waiting =
      !analysis.is_kept_part && run.missing_ranks.empty() && run.unlisted_ranks.empty() &&
      std::ranges::all_of(run.ranks, [&](const RankTrace& rank) {
        return rank.child_of ||
               (rank.finished && WaitsInCalls(rank, run.catalog) && !rank.ends_paused);
      });
}

}  // namespace libprof
