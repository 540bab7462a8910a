#pragma once

#include "merge/exec/executor.h"

namespace libprof {

// How a run's ranks are shared out.
//
// A shard is some neighbouring ranks, which one thread handles at a time. The shards depend on the
// run alone, and their results are merged in order, so no result depends on the number of workers.
//
// A group is some neighbouring shards in one process. The search for causes has a task for each. It
// must stop wherever a wait leads to another group, so groups are few.
struct Sharding {
  Sharding(const Run& run, const Executor& executor);

  // Ranks that share GPUs, by any chain, and so must be read together. Most have one rank.
  using Unit = std::vector<uint32_t>;

  Tasks shards;
  Tasks groups;
  std::vector<std::vector<Unit>> units;      // By shard.
  std::vector<std::vector<uint32_t>> ranks;  // By shard: indices into Run::ranks, ascending.
  std::vector<uint32_t> shard_of_rank;
  std::vector<uint32_t> shard_of_track;
  std::vector<uint32_t> group_of_shard;

  uint32_t GroupOfTrack(uint32_t track) const { return group_of_shard[shard_of_track[track]]; }
  uint32_t ProcessOfTrack(uint32_t track) const { return shards.ProcessOf(shard_of_track[track]); }
};

// What every stage of a command works with.
struct Job {
  Job(const Run& own_run, Executor& own_executor)
      : run(own_run), executor(own_executor), sharding(run, executor) {}

  const Run& run;
  Executor& executor;
  const Sharding sharding;

  uint32_t shards() const { return sharding.shards.size(); }
  void ForEachShard(const std::function<void(uint32_t)>& task) const {
    executor.ForEach(sharding.shards, task);
  }
  template <typename Map, typename Take>
  void ReduceShards(Map map, Take take) const {
    executor.Reduce(sharding.shards, map, take);
  }
};

}  // namespace libprof
