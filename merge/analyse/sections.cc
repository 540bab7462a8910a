#include "merge/analyse/sections.h"

#include "merge/analyse/spread.h"
#include "merge/base/disjoint_sets.h"

namespace libprof {
namespace {

// Each location is two nodes of the control flow: the point where a rank enters it, and the point
// where the rank leaves it.
uint32_t EntryNode(uint32_t location) { return 2 * location; }
uint32_t ExitNode(uint32_t location) { return 2 * location + 1; }

// Says for each location whether all ranks pass it equally often, to within 2%. Masters are left
// out, since they run code of their own.
std::vector<bool> FindCommon(const std::vector<Location>& locations,
                             const std::vector<Profile::Row>& rows, const RowIndex& index) {
  std::vector<Spread> visits(locations.size());
  std::set<uint32_t> ranks;
  for (const Profile::Row& row : rows) {
    if (row.visits == 0 || index.ranks[row.rank].is_master) continue;
    visits[row.location].Add(static_cast<int64_t>(row.visits));
    ranks.insert(row.rank);
  }
  std::vector<bool> is_common(locations.size());
  for (size_t at = 0; at < locations.size(); ++at) {
    const Spread& own = visits[at];
    is_common[at] =
        own.count == 0 || (own.count == ranks.size() && own.max_ns - own.min_ns <= own.min_ns / 50);
  }
  return is_common;
}

}  // namespace

std::vector<uint32_t> FindSections(const std::vector<Location>& locations,
                                   const std::vector<Profile::Row>& rows, const RowIndex& index) {
  const std::vector<bool> is_common = FindCommon(locations, rows, index);
  DisjointSets nodes(2 * locations.size());
  for (uint32_t at = 0; at < locations.size(); ++at) {
    if (is_common[at]) continue;
    const Location& location = locations[at];
    nodes.Join(EntryNode(at), ExitNode(at));
    if (location.kind != Location::Kind::kBefore) continue;
    nodes.Join(EntryNode(at), EntryNode(location.call));
    if (location.after) nodes.Join(EntryNode(at), ExitNode(location.after->call));
  }
  std::vector<uint32_t> sections(locations.size());
  std::map<uint32_t, uint32_t> firsts;
  for (uint32_t at = 0; at < locations.size(); ++at) {
    sections[at] =
        is_common[at] ? at : firsts.try_emplace(nodes.Find(EntryNode(at)), at).first->second;
  }
  return sections;
}

}  // namespace libprof
