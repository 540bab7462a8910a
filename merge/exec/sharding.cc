#include "merge/exec/sharding.h"

namespace libprof {
namespace {

constexpr size_t kRanksInShard = 64;
constexpr size_t kMinShards = 32;
constexpr size_t kMaxShards = 256;
constexpr size_t kMinRanksInGroup = 16;
constexpr uint64_t kFewCallsBytes = uint64_t{256} << 10;

Sharding::Unit UnitOf(const Run& run, uint32_t first, std::vector<bool>& taken) {
  Sharding::Unit ranks{first};
  taken[first] = true;
  for (size_t at = 0; at < ranks.size(); ++at) {
    for (const auto& [ordinal, device] : run.ranks[ranks[at]].activities.devices) {
      for (const uint32_t rank : run.devices[device].ranks) {
        if (!taken[rank]) ranks.push_back(rank);
        taken[rank] = true;
      }
    }
  }
  return ranks;
}

// Among a few ranks most waits lead to another group, and stopping for each would cost more than
// the work. That does not matter where the calls are few, or few beside the GPUs' records.
size_t MostGroups(const Run& run) {
  const bool has_few_calls = run.ChunkBytes() < std::max(kFewCallsBytes, run.ActivityBytes() / 4);
  return has_few_calls ? run.ranks.size()
                       : std::max<size_t>(run.ranks.size() / kMinRanksInGroup, 1);
}

}  // namespace

Sharding::Sharding(const Run& run, const Executor& executor) : shard_of_rank(run.ranks.size()) {
  const size_t all = run.ranks.size();
  const size_t wanted = std::clamp(all / kRanksInShard, kMinShards, kMaxShards);
  std::vector<bool> taken(all);
  size_t placed = 0;
  for (uint32_t first = 0; first < all; ++first) {
    if (taken[first]) continue;
    if (placed * wanted >= units.size() * all) {
      units.emplace_back();
      ranks.emplace_back();
    }
    for (const uint32_t rank : units.back().emplace_back(UnitOf(run, first, taken))) {
      ranks.back().push_back(rank);
      shard_of_rank[rank] = static_cast<uint32_t>(units.size() - 1);
      ++placed;
    }
  }
  for (std::vector<uint32_t>& own : ranks) std::ranges::sort(own);
  for (uint32_t track = 0; track < run.tracks.size(); ++track)
    shard_of_track.push_back(shard_of_rank[run.tracks[track].rank]);

  groups = executor.Split(std::min({size_t{executor.workers()}, units.size(), MostGroups(run)}));
  for (size_t shard = 0; shard < units.size(); ++shard)
    group_of_shard.push_back(static_cast<uint32_t>(shard * groups.size() / units.size()));
  for (const uint32_t group : groups.bounds)
    shards.bounds.push_back(static_cast<uint32_t>(std::ranges::lower_bound(group_of_shard, group) -
                                                  group_of_shard.begin()));
}

}  // namespace libprof
