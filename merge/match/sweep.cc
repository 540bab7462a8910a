#include "merge/match/sweep.h"

#include "merge/exec/pacer.h"
#include "merge/match/collective_matcher.h"
#include "merge/match/rank_sweep.h"

namespace libprof {
namespace {

// How much each rank does in a round. More is faster, until the round's records outgrow the cache.
struct RoundSize {
  explicit RoundSize(size_t ranks)
      : slices(std::clamp<size_t>((size_t{1} << 17) / ranks, 16, 128)),
        turns(std::max<size_t>((size_t{1} << 13) / (slices * ranks), 1)),
        most_parts(std::max(size_t{1} << 18, 64 * ranks) + 2 * slices * turns * ranks) {}

  size_t slices;  // In a turn.
  size_t turns;
  size_t most_parts;  // Of collectives, that all shards together may hold.
};

class ShardSweep {
 public:
  ShardSweep(const Job& job, const Peers& peers, const SleepingPolls& sleeping,
             const std::optional<Interval>& part, SweepShuffles& shuffles, uint32_t shard,
             std::vector<ShardObserver*> observers)
      : state_{job, peers, sleeping, part, shuffles, shard, std::move(observers)},
        ranks_(job.sharding.ranks[shard].size()) {
    for (uint32_t at = 0; at < ranks_.size(); ++at) pacer_.Add(at);
  }

  int64_t front_ns() const { return pacer_.front_ns(); }
  size_t held_parts() const { return collectives_.held(); }
  const Losses& losses() const { return state_.context.losses; }

  void Receive(bool holds_too_much) {
    const SweepShuffles& shuffles = state_.shuffles;
    for (ShardObserver* observer : state_.observers) observer->OnRound();
    shuffles.sends.Receive(state_.shard,
                           [&](const MessageEnd& send) { state_.matcher.AddSend(send); });
    shuffles.completions.Receive(state_.shard, [&](const SendCompletion& completion) {
      for (ShardObserver* observer : state_.observers) observer->OnSendCompleted(completion);
    });
    shuffles.parts.Receive(state_.shard, [&](const CollectivePart& part) {
      collectives_.Add(KeyOfCollective(part.communicator, part.number), part,
                       state_.peers.MembersOf(part.communicator), close_);
    });
    if (holds_too_much) collectives_.CloseOlderHalf(close_);
  }

  void Advance(int64_t slowest_ns, const RoundSize& size) {
    pacer_.TakeRound(slowest_ns, size.turns * ranks_.size(), [&](uint32_t at) {
      if (!ranks_[at])
        ranks_[at] =
            std::make_unique<RankSweep>(state_, state_.job.sharding.ranks[state_.shard][at]);
      const int64_t reached_ns = ranks_[at]->Advance(size.slices);
      if (reached_ns == kNeverNs) ranks_[at].reset();
      return reached_ns;
    });
  }

  void Finish() {
    state_.matcher.Finish();
    collectives_.CloseAll(close_);
  }

 private:
  struct Close {
    const std::vector<ShardObserver*>& observers;

    void operator()(uint64_t /*key*/, std::span<const CollectivePart> parts, bool is_whole) const {
      for (ShardObserver* observer : observers) observer->OnCollective(parts, is_whole);
    }
  };

  ShardState state_;
  const Close close_{state_.observers};
  std::vector<std::unique_ptr<RankSweep>> ranks_;
  Pacer pacer_;
  CollectiveMatcher<uint64_t, CollectivePart> collectives_;
};

}  // namespace

Losses Sweep(const Job& job, std::string_view stage, const std::vector<Reducer*>& reducers,
             const SleepingPolls& sleeping, const std::optional<Interval>& part) {
  const Peers peers(job.run, part.has_value());
  const RoundSize size(job.run.ranks.size());
  SweepShuffles shuffles(job);
  std::vector<std::unique_ptr<ShardSweep>> shards(job.shards());
  job.ForEachShard([&](uint32_t shard) {
    std::vector<ShardObserver*> observers(reducers.size());
    std::ranges::transform(reducers, observers.begin(),
                           [&](Reducer* reducer) { return &reducer->OfShard(shard); });
    shards[shard] = std::make_unique<ShardSweep>(job, peers, sleeping, part, shuffles, shard,
                                                 std::move(observers));
  });
  const bool in_turn = std::ranges::any_of(reducers, &Reducer::IsSerial);
  const auto take_round = [&](const auto& work) {
    job.executor.ForEach(
        job.sharding.shards, [&](uint32_t shard) { work(*shards[shard]); }, in_turn);
    shuffles.sends.Exchange();
    shuffles.completions.Exchange();
    shuffles.parts.Exchange();
    ++shuffles.round;
    for (Reducer* reducer : reducers) reducer->Exchange();
  };

  job.executor.Begin(stage, job.run.ChunkBytes());
  bool holds_too_much = false;
  for (int64_t slowest_ns = kLongAgoNs; slowest_ns != kNeverNs;) {
    take_round([&](ShardSweep& shard) {
      shard.Receive(holds_too_much);
      shard.Advance(slowest_ns, size);
    });
    size_t held = 0;
    slowest_ns = kNeverNs;
    for (const std::unique_ptr<ShardSweep>& shard : shards) {
      if (!shard) continue;
      slowest_ns = std::min(slowest_ns, shard->front_ns());
      held += shard->held_parts();
    }
    slowest_ns = job.executor.Least(slowest_ns);
    holds_too_much =
        std::cmp_greater(job.executor.Sum(static_cast<int64_t>(held)), size.most_parts);
  }
  take_round([](ShardSweep& shard) {
    shard.Receive(false);
    shard.Finish();
  });
  take_round([](ShardSweep& shard) { shard.Receive(false); });

  Losses losses;
  job.ReduceShards([&](uint32_t shard) { return shards[shard]->losses(); },
                   [&](const Losses& own) { losses.Merge(own); });
  std::ranges::sort(losses.warnings);
  return losses;
}

}  // namespace libprof
