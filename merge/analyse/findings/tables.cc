#include "merge/analyse/findings/tables.h"

#include <queue>
#include <utility>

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

}  // namespace

void TabulateCalls(const Profile& profile, Analysis& analysis) {
  std::map<uint32_t, CallTotal> sites;
  std::map<std::pair<CallTotal*, uint32_t>, int64_t> function_ns;  // With the rank.
  for (const Profile::Row& row : profile.rows()) {
    if (row.count == 0) continue;
    if (IsNumberedCollective(InfoOf(profile.LocationOf(row).name).role)) {
      AddTime(analysis.ranks[row.rank].collective_ns, row.time_ns);
    }
    CallTotal& site = sites.try_emplace(row.location, CallTotal{row.location}).first->second;
    AddRow(row, site);
    site.ranks.Add(row.time_ns, row.rank);
    CallTotal& function = analysis.functions[profile.LocationOf(row).name];
    AddRow(row, function);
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
  for (const Profile::Row& row : profile.rows()) {
    path.time_ns += row.critical_ns;
    analysis.ranks[row.rank].critical_ns += row.critical_ns;
    totals[row.location].critical_ns += row.critical_ns;
    AddTime(totals[row.location].own_ns, row.own_ns);
    AddTime(totals[row.location].wait_ns, row.wait_ns);
  }
  for (uint32_t location = 0; location < totals.size(); ++location) {
    const int64_t critical_ns = totals[location].critical_ns;
    if (critical_ns == 0) continue;
    const int64_t mean_ns = totals[location].own_ns / std::ssize(analysis.ranks);
    path.parts.push_back({{location, critical_ns}, std::max<int64_t>(critical_ns - mean_ns, 0)});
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
    if (site_ns[site] == 0) continue;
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
