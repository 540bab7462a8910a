#include "merge/report/overview.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"

namespace libprof {
namespace {

// The time outside MPI is exact, and the samples divide it.
std::vector<NamedTime> DivideOwnCode(int64_t ns, const Analysis& analysis) {
  const char* compute =
      analysis.waits_unavailable.empty() ? "compute" : "compute or untraced communication";
  if (!analysis.threads.split) return {{compute, ns}};
  const TimeSplit& split = *analysis.threads.split;
  std::vector<NamedTime> parts{{compute, ns}};
  for (const auto& [name, part_ns] : {std::pair("OpenMP idle", split.openmp_idle_ns),
                                      {"I/O", split.io_ns},
                                      {"blocked", split.blocked_ns},
                                      {"lost CPU", split.lost_cpu_ns}}) {
    parts.push_back({name, Scaled(ns, Ratio(part_ns, split.Total() - split.mpi_ns))});
    parts.front().time_ns -= parts.back().time_ns;
  }
  return parts;
}

}  // namespace

std::vector<NamedTime> DivideTime(const Analysis& analysis) {
  const Efficiency& efficiency = analysis.efficiency;
  // Past the size limit only the totals cover the run, and they do not tell waiting apart.
  const bool by_totals = analysis.is_kept_part && !efficiency.of_gpus;
  int64_t own_ns = 0;
  int64_t wait_ns = 0;
  int64_t gpu_wait_ns = 0;
  int64_t rest_ns = 0;
  for (const RankAnalysis& rank : analysis.ranks) {
    if (!rank.is_shown || !rank.compute_ns) continue;
    int64_t left_ns = by_totals ? efficiency.run_ns : rank.traced_ns;
    const auto take = [&](int64_t ns, int64_t& total_ns) {
      ns = std::clamp<int64_t>(ns, 0, left_ns);
      left_ns -= ns;
      AddTime(total_ns, ns);
    };
    if (!by_totals) take(rank.wait_ns, wait_ns);
    if (!by_totals && !efficiency.of_gpus) take(rank.gpu_wait_ns, gpu_wait_ns);
    take(by_totals || efficiency.of_gpus ? *rank.compute_ns : *rank.compute_ns - rank.gpu_wait_ns,
         own_ns);
    take(left_ns, rest_ns);
  }
  std::vector<NamedTime> parts = efficiency.of_gpus
                                     ? std::vector<NamedTime>{{"GPU compute", own_ns}}
                                     : DivideOwnCode(own_ns, analysis);
  const std::string rest =
      fmt::format("{}{}", analysis.CallsLabel(), by_totals ? ", with its waiting" : "");
  parts.insert(parts.begin() + 1, {{"waiting", wait_ns},
                                   {efficiency.of_gpus ? "GPU idle or in NCCL" : rest, rest_ns},
                                   {"GPU wait", gpu_wait_ns}});
  std::erase_if(parts, [](const NamedTime& part) { return part.time_ns <= 0; });
  return parts;
}

std::string ScopeText(const Run& run, const Analysis& analysis) {
  std::vector<uint32_t> shown;
  for (uint32_t rank = 0; rank < analysis.ranks.size(); ++rank) {
    if (analysis.ranks[rank].is_shown) shown.push_back(run.ranks[rank].process.rank);
  }
  const bool has_all_ranks = shown.size() == analysis.ranks.size();
  if (has_all_ranks && !analysis.is_narrowed) return "";
  const std::string time =
      analysis.is_narrowed ? fmt::format("{} ({:.0f}% of the run)", Duration(analysis.analysed_ns),
                                         100 * analysis.analysed_share)
                           : "";
  return fmt::format("This report covers only {}{}{}, and its shares are of that part.{}", time,
                     analysis.is_narrowed && !has_all_ranks ? " of " : "",
                     has_all_ranks ? "" : Ranks(shown),
                     has_all_ranks ? "" : " What the other ranks waited is left out.");
}

}  // namespace libprof
