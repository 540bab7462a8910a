#include "merge/analyse/steps/step_ranges.h"

#include <cctype>

#include "merge/analyse/tally.h"

namespace libprof {
namespace {

// Not `optimizer.step`, which is a part of one.
bool IsCalledStep(const std::string& name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"step", "timestep", "trainstep", "trainingstep", "iteration", "iter", "cycle"});
  std::string letters;
  for (const unsigned char letter : name) {
    if (letter != '_' && letter != ' ' && letter != '-')
      letters += static_cast<char>(std::tolower(letter));
  }
  return std::ranges::count(kNames, letters) != 0;
}

RepeatedRanges RepeatedOn(uint32_t rank, const Run& run, const Dependencies& found) {
  constexpr uint64_t kLeastCount = 3;
  Track all;
  for (const uint32_t track : found.tracks.OfRank(rank)) {
    const Track& own = found.tracks[track];
    if (!own.IsEmpty())
      all.Cover(own.started_ns.value_or(own.begin_ns), own.finalizes_ns.value_or(own.end_ns));
  }
  if (all.IsEmpty()) return {};
  const Intervals& times = found.scope.common();
  std::map<uint32_t, std::pair<Tally, int64_t>> ranges;  // With the end of its latest.
  for (const NamedSpan& range : found.ranges[rank].Forwards()) {
    auto& [tally, end_ns] = ranges.try_emplace(range.id, Tally(), kLongAgoNs).first->second;
    if (range.begin_ns < end_ns || !times.Touches(range.begin_ns, range.end_ns)) continue;
    tally.Add(times.Overlap(range.begin_ns, range.end_ns));
    end_ns = range.end_ns;
  }
  const int64_t all_ns = times.Overlap(all.begin_ns, all.end_ns);
  RepeatedRanges repeated;
  int64_t called_ns = all_ns / 5;
  int64_t longest_ns = all_ns / 2;
  for (const auto& [name, range] : ranges) {
    const Tally& tally = range.first;
    if (tally.count < kLeastCount) continue;
    if (tally.time_ns > longest_ns)
      std::tie(repeated.longest, longest_ns) = std::pair(name, tally.time_ns);
    if (tally.time_ns > called_ns && IsCalledStep(run.catalog.text(name)))
      std::tie(repeated.called_step, called_ns) = std::pair(name, tally.time_ns);
  }
  return repeated;
}

}  // namespace

RepeatedRanges FindRepeatedRanges(const Job& job, const Dependencies& found) {
  for (uint32_t rank = 0; rank < job.run.ranks.size(); ++rank) {
    if (job.run.ranks[rank].range_names.empty() || !found.scope.Shows(rank)) continue;
    return job.executor.From(job.sharding.shards.ProcessOf(job.sharding.shard_of_rank[rank]),
                             [&] { return RepeatedOn(rank, job.run, found); });
  }
  return {};
}

}  // namespace libprof
