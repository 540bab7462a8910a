#include "merge/analyse/waits/sleeping_polls.h"

#include "merge/analyse/tally.h"
#include "merge/base/numbers.h"
#include "merge/read/activity_reader.h"
#include "merge/read/thread_reader.h"
#include "merge/symbols/sampled_frames.h"

namespace libprof {
namespace {

// The samples between a poll and the one before.
struct PollGaps {
  // Falling asleep and waking take CPU time too: up to this much, on a virtual machine.
  static constexpr int64_t kSleepCostNs = 40'000;

  int64_t working_ns = 0;
  int64_t sleeping_ns = 0;
  int64_t awake_ns = 0;  // In MPI too.
  int64_t samples = 0;
  int64_t polls = 0;  // These two are exact.
  int64_t all_ns = 0;
  double expected_samples = 0;

  void Add(const PollGaps& other) {
    AddTime(working_ns, other.working_ns);
    AddTime(sleeping_ns, other.sleeping_ns);
    AddTime(awake_ns, other.awake_ns);
    samples += other.samples;
    AddTime(polls, other.polls);
    AddTime(all_ns, other.all_ns);
    expected_samples += other.expected_samples;
  }

  // A short sleep often ends with the sampler's own, and is then missed. But the samples on a CPU
  // are held to the kernel's count, so where many are lacking the thread was asleep.
  bool Sleeps() const {
    constexpr double kManySamples = 12;
    const bool lacks_samples = expected_samples >= kManySamples && awake_ns < all_ns / 3;
    const int64_t asleep_ns = lacks_samples ? all_ns - awake_ns : sleeping_ns;
    return asleep_ns > working_ns / 2 && (working_ns - asleep_ns / 4) / kSleepCostNs < polls;
  }
};
LIBPROF_PACK(PollGaps, working_ns, sleeping_ns, awake_ns, samples, polls, all_ns, expected_samples)

// By track, and by an index into RankTrace::sites.
using GapsByTrack = std::map<std::pair<uint32_t, uint32_t>, PollGaps>;

void AddSample(const RunActivity& sample, const Catalog& catalog, PollGaps& gaps) {
  const ThreadState state = sample.State();
  const std::vector<Catalog::Address>& frames = catalog.stacks()[sample.stack].addresses;
  ++gaps.samples;
  if (state != ThreadState::kBlocked) AddTime(gaps.awake_ns, sample.WeightNs());
  if (state == ThreadState::kBlocked) {
    AddTime(gaps.sleeping_ns, sample.WeightNs());
  } else if (state == ThreadState::kIo || state == ThreadState::kGc ||
             (state == ThreadState::kRunning &&
              (frames.empty() || OwnerOf(frames.front(), catalog) != CodeOwner::kMpi))) {
    AddTime(gaps.working_ns, sample.WeightNs());
  }
}

// Null for a slice that is no poll.
PollGaps* GapsBefore(const Slice& slice, const std::optional<EmptyPolls>& polls,
                     const Catalog& catalog, std::map<uint32_t, PollGaps>& gaps) {
  if (polls) return &gaps[polls->site_index];
  if (slice.operations.empty() || !IsPoll(catalog.RoleAt(slice.shape().site))) return nullptr;
  return &gaps[slice.shape().site_index];
}

// By the index of the later poll's site.
std::map<uint32_t, PollGaps> GapsOf(const RankTrace& rank, const ThreadTrace& thread,
                                    const Catalog& catalog) {
  std::map<uint32_t, PollGaps> gaps;
  ReadContext context(catalog);
  ActivityReader samples(rank, context, ActivityReader::Part::kSamples);
  RunActivity sample;
  Tally weights;
  bool has_sample = samples.Next(sample);
  std::optional<int64_t> polled_ns;  // When the slice before ended, if it was empty polls.
  for (SliceReader reader(rank, thread, context); has_sample && reader.Next();) {
    const Slice slice = reader.slice();
    const std::optional<EmptyPolls> polls = EmptyPolls::Of(slice, rank, catalog);
    PollGaps* own = GapsBefore(slice, polls, catalog, gaps);
    const int64_t from_ns = polled_ns.value_or(polls ? slice.begin_ns : kNeverNs);
    for (; has_sample && sample.begin_ns < slice.end_ns; has_sample = samples.Next(sample)) {
      if (sample.shape.thread != thread.os_thread_id) continue;
      weights.Add(sample.WeightNs());
      if (own != nullptr && sample.begin_ns >= from_ns) AddSample(sample, catalog, *own);
    }
    if (own != nullptr && from_ns < slice.end_ns) AddTime(own->all_ns, slice.end_ns - from_ns);
    if (own != nullptr && polls) AddTime(own->polls, polls->count);
    polled_ns = polls ? std::optional(slice.end_ns) : std::nullopt;
  }
  for (auto& [site, own] : gaps)
    own.expected_samples = Ratio(own.all_ns, weights.time_ns) * static_cast<double>(weights.count);
  return gaps;
}

void AddRank(const Run& run, uint32_t index, GapsByTrack& all) {
  // Each thread takes a pass over the rank's samples.
  constexpr size_t kMaxThreads = 64;
  const RankTrace& rank = run.ranks[index];
  if (rank.activities.samples.empty() || !HasPolls(rank, run.catalog)) return;
  for (uint32_t thread = 0; thread < std::min(rank.threads.size(), kMaxThreads); ++thread) {
    for (const auto& [site, gaps] : GapsOf(rank, rank.threads[thread], run.catalog))
      all[{run.tracks.OfThread(index, thread), site}] = gaps;
  }
}

}  // namespace

SleepingPolls FindSleepingPolls(const Job& job) {
  // With fewer, a thread is taken to do what all threads do at that site.
  constexpr int64_t kEnoughSamples = 30;
  const Run& run = job.run;
  GapsByTrack all;
  job.ReduceShards(
      [&](uint32_t shard) {
        GapsByTrack own;
        for (const uint32_t rank : job.sharding.ranks[shard]) AddRank(run, rank, own);
        return own;
      },
      [&](GapsByTrack own) { all.merge(own); });
  const auto site_of = [&](const std::pair<uint32_t, uint32_t>& key) {
    return run.ranks[run.tracks[key.first].rank].sites[key.second];
  };
  std::map<uint32_t, PollGaps> by_site;
  for (const auto& [key, gaps] : all) by_site[site_of(key)].Add(gaps);
  SleepingPolls sleeping;
  for (const auto& [key, gaps] : all) {
    if ((gaps.samples >= kEnoughSamples ? gaps : by_site[site_of(key)]).Sleeps())
      sleeping.insert(key);
  }
  job.executor.Share(sleeping);
  return sleeping;
}

}  // namespace libprof
