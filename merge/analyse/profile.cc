#include "merge/analyse/profile.h"

#include "merge/analyse/sections.h"

namespace libprof {

Profile::Profile(const Run& run, const SiteTotals& totals, const std::vector<uint32_t>& masters,
                 SourceNames& names) {
  using Kind = Location::Kind;
  const Catalog& catalog = run.catalog;
  // Sites of one line are one location, whatever their callers and addresses.
  std::map<std::tuple<uint32_t, bool, std::string, std::string, uint32_t>, uint32_t> by_line;
  std::vector<uint32_t> of_sites{0};
  for (uint32_t site = 1; site < catalog.sites().size(); ++site) {
    const Source source = names.OfSite(site);
    const bool awaits = catalog.site(site).awaits;
    const auto [entry, added] =
        by_line.try_emplace({catalog.site(site).function, awaits, source.function,
                             source.line != 0 ? source.file : source.address, source.line},
                            static_cast<uint32_t>(locations_.size()));
    of_sites.push_back(entry->second);
    if (!added) continue;
    AddLocation({.kind = Kind::kCall,
                 .name = catalog.FunctionAt(site),
                 .source = source,
                 .awaits = awaits});
    AddLocation({.kind = Kind::kBefore,
                 .name = catalog.FunctionAt(site),
                 .source = source,
                 .call = entry->second,
                 .awaits = awaits});
  }
  const uint32_t program = AddLocation({Kind::kProgram});
  const uint32_t untraced = AddLocation({Kind::kUntraced});
  const uint32_t idle = AddLocation({Kind::kIdle});

  std::map<uint32_t, uint32_t> of_kernels;
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    RowIndex::Rank& own =
        index_.ranks.emplace_back(RowIndex::Rank{static_cast<uint32_t>(rows_.size())});
    std::map<uint32_t, uint32_t> by_location;
    for (const uint32_t site : run.ranks[rank].sites) {
      const auto [entry, added] = by_location.try_emplace(of_sites[site], rows_.size());
      own.of_sites.push_back(entry->second);
      if (!added) continue;
      AddRow(rank, of_sites[site]);
      AddRow(rank, of_sites[site] + 1);
    }
    AddStretches(rank, totals[rank]);
    own.is_master = std::ranges::binary_search(masters, rank);
    own.program = AddRow(rank, program);
    own.untraced = AddRow(rank, untraced);
    own.idle = AddRow(rank, idle);
    own.first_kernel = own.idle + 1;
    for (const uint32_t name : run.ranks[rank].work_names) {
      const auto [entry, added] = of_kernels.try_emplace(name, locations_.size());
      if (added)
        AddLocation({.kind = Kind::kKernel,
                     .name = catalog.text(name),
                     .communicates = catalog.CudaInfoOf(name).Communicates()});
      AddRow(rank, entry->second);
    }
    own.count = static_cast<uint32_t>(rows_.size()) - own.first;
  }
  index_.first_stretches.resize(rows_.size() + 1, static_cast<uint32_t>(index_.stretches.size()));
  index_.sections = FindSections(locations_, rows_, index_);
}

void Profile::AddStretches(uint32_t rank, const std::vector<SiteTotal>& totals) {
  const std::vector<uint32_t>& of_sites = index_.ranks[rank].of_sites;
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> visits;  // By the rows of its end and start.
  for (size_t at = 0; at < totals.size(); ++at) {
    rows_[of_sites[at]].visits += totals[at].visits;
    uint64_t& others = rows_[of_sites[at] + 1].visits;
    others += totals[at].visits;
    for (const auto& [site_index, count] : totals[at].arrivals) {
      if (count != 0) visits[{of_sites[at], of_sites[site_index]}] += count;
      others -= count;
    }
  }
  for (const auto& [ends, count] : visits) {
    const uint32_t end = rows_[ends.first].location;
    const uint32_t start = rows_[ends.second].location;
    const auto [entry, added] = stretches_.try_emplace({start, end}, locations_.size());
    if (added) {
      Location stretch = locations_[end + 1];
      stretch.after = {start, locations_[start].name, locations_[start].source,
                       locations_[start].awaits};
      AddLocation(std::move(stretch));
    }
    const uint32_t row = AddRow(rank, entry->second);
    rows_[row].visits = count;
    index_.first_stretches.resize(ends.first + 1, static_cast<uint32_t>(index_.stretches.size()));
    index_.stretches.push_back({ends.second, row});
  }
}

uint32_t Profile::AddLocation(Location location) {
  locations_.push_back(std::move(location));
  return static_cast<uint32_t>(locations_.size() - 1);
}

uint32_t Profile::AddRow(uint32_t rank, uint32_t location) {
  index_.locations.push_back(location);
  rows_.push_back({rank, location});
  return static_cast<uint32_t>(rows_.size() - 1);
}

std::vector<uint32_t> Profile::Prune(const Tracks& tracks) {
  std::vector<bool> is_kept(rows_.size());
  for (size_t at = 0; at < rows_.size(); ++at) {
    const Row& row = rows_[at];
    const Location::Kind kind = LocationOf(row).kind;
    is_kept[at] = kind == Location::Kind::kKernel || row.count != 0 ||
                  (row.own_ns | row.wait_ns | row.caused_ns | row.gpu_caused_ns) != 0;
  }
  for (uint32_t track = 0; track < tracks.size(); ++track) {
    const RowIndex::Rank& own = index_.ranks[tracks[track].rank];
    if (!tracks[track].IsEmpty()) is_kept[tracks[track].is_stream ? own.idle : own.program] = true;
  }
  std::vector<uint32_t> numbers;
  uint32_t kept = 0;
  for (size_t at = 0; at < is_kept.size(); ++at) {
    numbers.push_back(is_kept[at] ? kept : kPruned);
    if (is_kept[at]) rows_[kept++] = rows_[at];
  }
  rows_.resize(kept);
  index_ = {.sections = std::move(index_.sections)};
  return numbers;
}

}  // namespace libprof
