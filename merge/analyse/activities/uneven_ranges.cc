#include "merge/analyse/activities/uneven_ranges.h"

#include "merge/analyse/uneven.h"

namespace libprof {
namespace {

using RangeTimes = std::map<uint32_t, std::map<uint32_t, int64_t>>;  // By name, and by rank.

// One inside another of its name counts once.
void AddRanges(const Dependencies& found, uint32_t rank, RangeTimes& times) {
  std::map<uint32_t, int64_t> ends_ns;
  for (const NamedSpan& range : found.ranges[rank].Forwards()) {
    int64_t& end_ns = ends_ns.try_emplace(range.id, kLongAgoNs).first->second;
    AddTime(times[range.id][rank],
            found.scope.Analysed(rank).Overlap(std::max(range.begin_ns, end_ns), range.end_ns));
    end_ns = std::max(end_ns, range.end_ns);
  }
}

}  // namespace

std::vector<UnevenRange> FindUnevenRanges(const Job& job, const Dependencies& found) {
  RangeTimes all;
  job.ReduceShards(
      [&](uint32_t shard) {
        RangeTimes own;
        for (const uint32_t rank : job.sharding.ranks[shard]) {
          if (found.scope.Shows(rank) && !job.run.ranks[rank].child_of) AddRanges(found, rank, own);
        }
        return own;
      },
      [&](const RangeTimes& own) {
        for (const auto& [name, by_rank] : own) all[name].insert(by_rank.begin(), by_rank.end());
      });
  std::vector<UnevenRange> ranges;
  for (const auto& [name, by_rank] : all) {
    std::optional<UnevenRange> range = FindUneven(by_rank);
    if (range) ranges.emplace_back(std::move(*range)).name = job.run.catalog.text(name);
  }
  return ranges;
}

}  // namespace libprof
