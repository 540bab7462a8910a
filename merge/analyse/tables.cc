#include "merge/analyse/tables.h"

#include <queue>
#include <utility>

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

using PathRegions = std::map<uint32_t, CriticalPath::Region>;

// The critical path's time in one rank's ranges. One inside another of its name counts once.
class RegionSweep {
 public:
  RegionSweep(const ScratchLog<Hop>& hops, uint32_t rank, PathRegions& regions)
      : hops_(hops, rank), regions_(regions) {}

  // In the order that they began.
  void Add(const NamedSpan& range) {
    CloseUntil(range.begin_ns);
    PassTo(range.begin_ns);
    Open& open = open_[range.id];
    if (open.depth++ == 0) open.path_ns = path_ns_;
    names_.emplace(++added_, range.id);
    ends_.emplace(range.end_ns, added_);
  }

  void CloseUntil(int64_t ns) {
    for (; !ends_.empty() && ends_.top().first <= ns; ends_.pop()) {
      PassTo(ends_.top().first);
      const uint32_t name = names_.extract(ends_.top().second).mapped();
      Open& open = open_[name];
      if (--open.depth == 0) AddTime(regions_[name].time_ns, path_ns_ - open.path_ns);
    }
  }

 private:
  struct Open {
    uint64_t depth = 0;
    int64_t path_ns = 0;
  };
  using End = std::pair<int64_t, uint64_t>;

  void PassTo(int64_t ns) {
    const int64_t before_ns = std::exchange(path_ns_, PathUntil(ns));
    if (!names_.empty()) AddTime(regions_[names_.rbegin()->second].own_ns, path_ns_ - before_ns);
  }

  int64_t PathUntil(int64_t ns) {
    const Hop* hop = nullptr;
    for (; (hop = hops_.Peek()) != nullptr && hop->end_ns <= ns; hops_.Pop()) {
      passed_ns_ += hop->end_ns - hop->begin_ns;
    }
    return passed_ns_ + (hop != nullptr ? std::max<int64_t>(ns - hop->begin_ns, 0) : 0);
  }

  ScratchLog<Hop>::Reader hops_;
  PathRegions& regions_;
  std::map<uint64_t, uint32_t> names_;  // Of the open ranges, by their order.
  std::map<uint32_t, Open> open_;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
  uint64_t added_ = 0;
  int64_t passed_ns_ = 0;
  int64_t path_ns_ = 0;
};

std::vector<CriticalPath::Region> RegionsOnPath(const Dependencies& found, uint32_t ranks,
                                                const Catalog& catalog) {
  if (found.range_names.empty()) return {};
  ScratchLog<Hop> hops(ranks);
  for (const Hop& hop : found.path.Backwards(0)) {
    hops.Add(found.lanes[hop.lane].rank, hop);
  }
  PathRegions totals;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    if (hops.Size(rank) == 0) continue;
    RegionSweep sweep(hops, rank, totals);
    for (const NamedSpan& range : found.ranges.Forwards(rank)) {
      sweep.Add(range);
    }
    sweep.CloseUntil(kNeverNs);
  }
  std::vector<CriticalPath::Region> regions;
  for (const auto& [name, total] : totals) {
    if (total.time_ns > 0) regions.push_back({catalog.text(name), total.time_ns, total.own_ns});
  }
  SortLongestFirst(regions);
  return regions;
}

}  // namespace

void TabulateCalls(const Profile& profile, Analysis& analysis) {
  std::map<uint32_t, CallTotal> sites;
  std::map<std::pair<CallTotal*, uint32_t>, int64_t> function_ns;  // With the rank.
  for (const Profile::Row& row : profile.rows()) {
    if (row.count == 0) continue;
    if (IsNumberedCollective(RoleOf(profile.PlaceOf(row).name))) {
      AddTime(analysis.ranks[row.rank].collective_ns, row.time_ns);
    }
    CallTotal& site = sites.try_emplace(row.place, CallTotal{row.place}).first->second;
    AddRow(row, site);
    site.ranks.Add(row.time_ns, row.rank);
    CallTotal& function = analysis.functions[profile.PlaceOf(row).name];
    AddRow(row, function);
    AddTime(function_ns[{&function, row.rank}], row.time_ns);
  }
  for (const auto& [key, ns] : function_ns) key.first->ranks.Add(ns, key.second);
  for (const auto& [place, site] : sites) analysis.sites.push_back(site);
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
    rank.causes.push_back({row.place, ns});
    CauseTotal& cause = causes[row.place];
    cause.place = row.place;
    AddTime(cause.time_ns, ns);
    AddTime(cause.gpu_ns, row.gpu_caused_ns);
    if (ns > cause.rank_ns) std::tie(cause.rank, cause.rank_ns) = std::pair(row.rank, ns);
  }
  for (RankAnalysis& rank : analysis.ranks) {
    SortLongestFirst(rank.causes);
    rank.causes.resize(std::min(rank.causes.size(), kMaxCausesOfRank));
  }
  for (const auto& [place, cause] : causes) analysis.causes.push_back(cause);
  SortLongestFirst(analysis.causes);
}

void TabulateCriticalPath(const Profile& profile, const Catalog& catalog, Analysis& analysis) {
  CriticalPath& path = analysis.critical_path;
  std::vector<PlaceTotal>& totals = analysis.place_totals;
  totals.resize(profile.places().size());
  for (const Profile::Row& row : profile.rows()) {
    path.time_ns += row.critical_ns;
    analysis.ranks[row.rank].critical_ns += row.critical_ns;
    totals[row.place].critical_ns += row.critical_ns;
    AddTime(totals[row.place].own_ns, row.own_ns);
    AddTime(totals[row.place].wait_ns, row.wait_ns);
  }
  for (uint32_t place = 0; place < totals.size(); ++place) {
    const int64_t critical_ns = totals[place].critical_ns;
    if (critical_ns == 0) continue;
    const int64_t mean_ns = totals[place].own_ns / std::ssize(analysis.ranks);
    path.parts.push_back({{place, critical_ns}, std::max<int64_t>(critical_ns - mean_ns, 0)});
  }
  SortLongestFirst(path.parts);
  path.regions =
      RegionsOnPath(*analysis.found, static_cast<uint32_t>(analysis.ranks.size()), catalog);
}

void TabulatePaths(const std::vector<int64_t>& site_ns, const Samples& samples,
                   const Catalog& catalog, SourceNames& names, Analysis& analysis) {
  const auto functions = [&](uint32_t stack) {
    std::vector<std::string> frames;
    for (const Source& source : names.OfStack(stack)) {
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
    std::vector<std::string> frames = functions(catalog.site(site).stack);
    frames.push_back(catalog.FunctionAt(site));
    AddTime(paths[{frames, true}], site_ns[site]);
  }
  for (const auto& [stack, ns] : samples.by_stack()) AddTime(paths[{functions(stack), false}], ns);
  for (const auto& [key, ns] : paths) analysis.paths.push_back({key.first, key.second, ns});
  SortLongestFirst(analysis.paths);

  analysis.samples = samples.count();
  std::map<std::string, int64_t> sampled;
  for (const auto& [key, time] : samples.times()) {
    AddTime(sampled[samples.chains()[key.second].front()], time.all_ns);
  }
  for (const auto& [function, ns] : sampled) analysis.sampled.push_back({{function}, ns});
  SortLongestFirst(analysis.sampled);
}

}  // namespace libprof
