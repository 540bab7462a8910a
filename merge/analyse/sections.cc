#include "merge/analyse/sections.h"

#include <numeric>

#include "merge/analyse/spread.h"

namespace libprof {
namespace {

// Each location has a way in and a way out, which are joined with others'.
class Junctions {
 public:
  explicit Junctions(size_t locations) : parents_(2 * locations) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  static uint32_t In(uint32_t location) { return 2 * location; }
  static uint32_t Out(uint32_t location) { return 2 * location + 1; }

  uint32_t Find(uint32_t way) {
    while (parents_[way] != way) way = parents_[way] = parents_[parents_[way]];
    return way;
  }
  void Join(uint32_t one, uint32_t other) { parents_[Find(one)] = Find(other); }

 private:
  std::vector<uint32_t> parents_;
};

// By location. A master has code of its own, and so has no say.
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
  Junctions junctions(locations.size());
  for (uint32_t at = 0; at < locations.size(); ++at) {
    if (is_common[at]) continue;
    const Location& location = locations[at];
    junctions.Join(Junctions::In(at), Junctions::Out(at));
    if (location.kind != Location::Kind::kBefore) continue;
    junctions.Join(Junctions::In(at), Junctions::In(location.call));
    if (location.after) junctions.Join(Junctions::In(at), Junctions::Out(location.after->call));
  }
  std::vector<uint32_t> sections(locations.size());
  std::map<uint32_t, uint32_t> firsts;
  for (uint32_t at = 0; at < locations.size(); ++at) {
    sections[at] = is_common[at]
                       ? at
                       : firsts.try_emplace(junctions.Find(Junctions::In(at)), at).first->second;
  }
  return sections;
}

}  // namespace libprof
