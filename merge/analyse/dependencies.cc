#include "merge/analyse/dependencies.h"

namespace libprof {

void Dependencies::ShareTracks(const Job& job) {
  std::vector<std::pair<uint32_t, Track>> own;
  for (uint32_t track = 0; track < tracks.size(); ++track) {
    if (job.executor.Holds(job.sharding.shards, job.sharding.shard_of_track[track]))
      own.emplace_back(track, tracks[track]);
  }
  for (std::string& bytes : job.executor.AllGather(Pack(own))) {
    for (const auto& [track, totals] : Unpack<decltype(own)>(std::move(bytes))) {
      tracks[track] = totals;
      tracks.NoteGrowth(track);
    }
  }
}

WaitSorter::WaitSorter(const Job& job, Dependencies& found)
    : job_(job),
      found_(found),
      links_(job.shards(), LinkLog(found.schedule.windows)),
      shuffle_(job.executor, job.sharding.shards) {
  lists_.reserve(found.tracks.size());
  for (uint32_t track = 0; track < found.tracks.size(); ++track)
    lists_.emplace_back(found.store, Scatter()(track));
}

void WaitSorter::Receive(uint32_t shard) {
  shuffle_.Receive(shard, [&](const Wait& wait) { lists_[wait.track].Add(wait); });
}

void WaitSorter::Finish() {
  std::vector<int64_t>& marks_ns = found_.marks_ns;
  job_.ReduceShards(
      [&](uint32_t shard) {
        std::vector<int64_t> own_ns;
        for (const uint32_t rank : job_.sharding.ranks[shard]) {
          for (const uint32_t track : found_.tracks.OfRank(rank)) {
            found_.by_track[track].waits = lists_[track].Finish();
            own_ns.insert(own_ns.end(), lists_[track].sampled_keys().begin(),
                          lists_[track].sampled_keys().end());
          }
        }
        return own_ns;
      },
      [&](const std::vector<int64_t>& own_ns) {
        marks_ns.insert(marks_ns.end(), own_ns.begin(), own_ns.end());
      });
  std::ranges::sort(marks_ns);
  job_.executor.Share(marks_ns);
  lists_.clear();
  found_.schedule.GatherLinks(job_, links_);
}

}  // namespace libprof
