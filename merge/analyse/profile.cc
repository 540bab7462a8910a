#include "merge/analyse/profile.h"

namespace libprof {

Profile::Profile(const Run& run, SourceNames& names) {
  using Kind = Location::Kind;
  const Catalog& catalog = run.catalog;
  // Sites of one line are one location, whatever their callers and addresses.
  std::map<std::tuple<uint32_t, std::string, std::string, uint32_t>, uint32_t> by_line;
  std::vector<uint32_t> of_sites{0};
  for (uint32_t site = 1; site < catalog.sites().size(); ++site) {
    const Source source = names.OfSite(site);
    const auto [entry, added] =
        by_line.try_emplace({catalog.site(site).function, source.function,
                             source.line != 0 ? source.file : source.address, source.line},
                            static_cast<uint32_t>(locations_.size()));
    of_sites.push_back(entry->second);
    if (!added) continue;
    AddLocation({Kind::kCall, catalog.FunctionAt(site), source});
    AddLocation({Kind::kBefore, catalog.FunctionAt(site), source});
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
    own.program = AddRow(rank, program);
    own.untraced = AddRow(rank, untraced);
    own.idle = AddRow(rank, idle);
    own.first_kernel = own.idle + 1;
    for (const uint32_t name : run.ranks[rank].work_names) {
      const auto [entry, added] = of_kernels.try_emplace(name, locations_.size());
      if (added) AddLocation({Kind::kKernel, catalog.text(name)});
      AddRow(rank, entry->second);
    }
    own.count = static_cast<uint32_t>(rows_.size()) - own.first;
  }
}

uint32_t Profile::AddLocation(Location location) {
  locations_.push_back(std::move(location));
  return index_.location_count++;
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
    // A call and the code before it stay together.
    if (kind == Location::Kind::kBefore)
      is_kept[at] = is_kept[at - 1] = is_kept[at] || is_kept[at - 1];
  }
  for (uint32_t track = 0; track < tracks.size(); ++track) {
    const RowIndex::Rank& own = index_.ranks[tracks[track].rank];
    if (!tracks[track].IsEmpty()) is_kept[tracks[track].is_stream ? own.idle : own.program] = true;
  }
  std::vector<uint32_t> numbers;
  uint32_t kept = 0;
  for (size_t at = 0; at < is_kept.size(); ++at) {
    numbers.push_back(kept);
    if (is_kept[at]) rows_[kept++] = rows_[at];
  }
  rows_.resize(kept);
  index_ = {};
  return numbers;
}

}  // namespace libprof
