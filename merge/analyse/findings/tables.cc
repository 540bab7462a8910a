#include "merge/analyse/findings/tables.h"

#include <cmath>

#include "merge/base/numbers.h"
#include "merge/symbols/sampled_frames.h"

namespace libprof {
namespace {

constexpr size_t kMaxCausesOfRank = 3;

void AddRow(const Profile::Row& row, CallTotal& total) {
  total.count += row.count;
  total.bytes += row.bytes;
  AddTime(total.time_ns, row.time_ns);
  AddTime(total.wait_ns, std::min(row.wait_ns, row.time_ns));
  total.shortest_ns = std::min(total.shortest_ns, row.shortest_ns);
  total.longest_ns = std::max(total.longest_ns, row.longest_ns);
}

// Of the ranks that share the work.
struct SectionTotal {
  std::map<uint32_t, int64_t> own_ns;  // By rank.
  int64_t critical_ns = 0;
  int64_t caused_ns = 0;
  double deviation_ns = 0;  // Of each pass from its mean, summed.

  void Add(const Profile::Row& row) {
    AddTime(own_ns[row.rank], row.own_ns);
    AddTime(critical_ns, row.critical_ns);
    // How a kernel's or a call's passes vary is not kept, so they may do by any amount.
    deviation_ns += row.passes.count != 0
                        ? std::sqrt(row.passes.squares * static_cast<double>(row.passes.count))
                        : static_cast<double>(row.own_ns);
  }

  // The path's time beyond the mean rank's. A path through a pipeline has that too, so it counts
  // only as far as ranks or passes differ. No pass is further above the mean of n than the root of
  // n - 1 times their deviation.
  int64_t ImbalanceNs(size_t workers) const {
    const auto ranks = static_cast<double>(std::max<size_t>(workers, 1));
    double mean_ns = 0;
    int64_t most_ns = 0;
    for (const auto& [rank, ns] : own_ns) {
      mean_ns += static_cast<double>(ns) / ranks;
      most_ns = std::max(most_ns, ns);
    }
    const double reach_ns =
        static_cast<double>(most_ns) + deviation_ns / ranks * std::sqrt(ranks - 1);
    return std::max<int64_t>(
        TickScale::Clamp(std::min(static_cast<double>(critical_ns), reach_ns) - mean_ns), 0);
  }
};

}  // namespace

void TabulateCalls(const Profile& profile, Analysis& analysis) {
  std::map<uint32_t, CallTotal> sites;
  std::map<std::pair<CallTotal*, uint32_t>, int64_t> function_ns;  // With the rank.
  for (const Profile::Row& row : profile.rows()) {
    if (row.count == 0 || !analysis.ranks[row.rank].is_shown) continue;
    if (IsNumberedCollective(InfoOf(profile.LocationOf(row).name).role)) {
      AddTime(analysis.ranks[row.rank].collective_ns, row.time_ns);
    }
    CallTotal& site = sites.try_emplace(row.location, CallTotal{row.location}).first->second;
    AddRow(row, site);
    site.ranks.Add(row.time_ns, row.rank);
    CallTotal& function = analysis.functions[profile.LocationOf(row).name];
    AddRow(row, function);
    if (profile.LocationOf(row).awaits) function.count -= row.count;
    AddTime(function_ns[{&function, row.rank}], row.time_ns);
  }
  for (const auto& [key, ns] : function_ns) key.first->ranks.Add(ns, key.second);
  for (const auto& [location, site] : sites) analysis.sites.push_back(site);
  SortLongestFirst(analysis.sites);
}

void TabulateCauses(const Profile& profile, Analysis& analysis) {
  std::map<uint32_t, CauseTotal> causes;
  for (const Profile::Row& row : profile.rows()) {
    int64_t ns = row.caused_ns;
    AddTime(ns, row.gpu_caused_ns);
    if (ns == 0) continue;
    RankAnalysis& rank = analysis.ranks[row.rank];
    AddTime(rank.caused_ns, row.caused_ns);
    AddTime(rank.gpu_caused_ns, row.gpu_caused_ns);
    rank.causes.push_back({row.location, ns});
    CauseTotal& cause = causes[row.location];
    cause.location = row.location;
    AddTime(cause.time_ns, ns);
    AddTime(cause.gpu_ns, row.gpu_caused_ns);
    if (ns > cause.rank_ns) std::tie(cause.rank, cause.rank_ns) = std::pair(row.rank, ns);
  }
  for (RankAnalysis& rank : analysis.ranks) {
    SortLongestFirst(rank.causes);
    rank.causes.resize(std::min(rank.causes.size(), kMaxCausesOfRank));
  }
  for (const auto& [location, cause] : causes) analysis.causes.push_back(cause);
  SortLongestFirst(analysis.causes);
}

void TabulateCriticalPath(const Profile& profile, Analysis& analysis) {
  CriticalPath& path = analysis.critical_path;
  std::vector<LocationTotal>& totals = analysis.location_totals;
  totals.resize(profile.locations().size());
  std::map<uint32_t, SectionTotal> sections;
  std::vector<int64_t> caused_ns(totals.size());
  for (const Profile::Row& row : profile.rows()) {
    SectionTotal& section = sections[profile.SectionOf(row)];
    if (analysis.IsWorker(row.rank)) section.Add(row);
    if (!analysis.ranks[row.rank].is_shown) continue;
    LocationTotal& total = totals[row.location];
    total.section = profile.SectionOf(row);
    AddTime(total.own_ns, row.own_ns);
    AddTime(total.wait_ns, row.wait_ns);
    path.time_ns += row.critical_ns;
    analysis.ranks[row.rank].critical_ns += row.critical_ns;
    total.critical_ns += row.critical_ns;
    AddTime(caused_ns[row.location], row.caused_ns);
    AddTime(section.caused_ns, row.caused_ns);
  }
  size_t workers = 0;
  for (uint32_t rank = 0; rank < analysis.ranks.size(); ++rank)
    workers += analysis.IsWorker(rank) ? 1 : 0;
  for (uint32_t location = 0; location < totals.size(); ++location) {
    const int64_t critical_ns = totals[location].critical_ns;
    if (critical_ns == 0) continue;
    const SectionTotal& section = sections[totals[location].section];
    const double share = section.caused_ns != 0 ? Ratio(caused_ns[location], section.caused_ns)
                                                : Ratio(critical_ns, section.critical_ns);
    path.parts.push_back({{location, critical_ns},
                          std::min(Scaled(section.ImbalanceNs(workers), share), critical_ns)});
  }
  SortLongestFirst(path.parts);
}

void TabulatePaths(const std::vector<int64_t>& site_ns, const Samples& samples,
                   const Catalog& catalog, SourceNames& names, Analysis& analysis) {
  const auto functions = [&](const auto& sources) {
    std::vector<std::string> frames;
    for (const Source& source : sources) {
      // What lies beyond main would only set apart the paths that are deep enough to reach it.
      if (!frames.empty() && source.function.starts_with("__libc_start")) break;
      frames.push_back(source.Function());
    }
    std::ranges::reverse(frames);
    return frames;
  };
  std::map<std::pair<std::vector<std::string>, bool>, int64_t> paths;
  for (uint32_t site = 0; site < site_ns.size(); ++site) {
    if (site_ns[site] == 0 || catalog.InfoAt(site).IsStartup()) continue;
    std::vector<std::string> frames = functions(names.OfStack(catalog.site(site).stack));
    frames.push_back(catalog.FunctionAt(site));
    AddTime(paths[{frames, true}], site_ns[site]);
  }
  for (const auto& [stack, ns] : samples.by_stack())
    AddTime(paths[{functions(ShownFrames(stack, names)), false}], ns);
  for (const auto& [key, ns] : paths) analysis.paths.push_back({key.first, key.second, ns});
  SortLongestFirst(analysis.paths);
}

}  // namespace libprof
