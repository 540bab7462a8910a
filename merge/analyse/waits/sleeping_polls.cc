#include "merge/analyse/waits/sleeping_polls.h"

#include <cmath>
#include <utility>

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
  static constexpr int64_t kEnoughSamples = 30;

  int64_t working_ns = 0;
  int64_t sleeping_ns = 0;
  int64_t awake_ns = 0;  // In MPI too.
  int64_t samples = 0;
  int64_t polls = 0;  // These two are exact.
  int64_t all_ns = 0;
  double expected_samples = 0;
  double missed_sleep = 0;  // In nanoseconds, beside `sleeping_ns`.
  bool has_stack_of_work = false;

  void Add(const PollGaps& other) {
    AddTime(working_ns, other.working_ns);
    AddTime(sleeping_ns, other.sleeping_ns);
    AddTime(awake_ns, other.awake_ns);
    samples += other.samples;
    AddTime(polls, other.polls);
    AddTime(all_ns, other.all_ns);
    expected_samples += other.expected_samples;
    missed_sleep += other.missed_sleep;
    has_stack_of_work |= other.has_stack_of_work;
  }

  bool HasEnoughSamples() const { return samples >= kEnoughSamples; }

  // The mean time from poll to poll, in half octaves.
  int Pace() const { return static_cast<int>(2 * std::log2(1 + Ratio(all_ns, polls))); }

  // A short sleep often ends with the sampler's own, and is then missed. But the samples on a CPU
  // are held to the kernel's count, so where many are lacking the thread was asleep.
  bool Sleeps() const {
    constexpr double kManySamples = 12;
    const bool lacks_samples = expected_samples >= kManySamples && awake_ns < all_ns / 3;
    auto asleep = static_cast<double>(lacks_samples ? all_ns - awake_ns : sleeping_ns);
    auto working = static_cast<double>(working_ns);
    if (HasEnoughSamples()) {
      if (!lacks_samples) asleep += missed_sleep;
      // A sample at the start of a loop also stands for some of the work before it.
      working = std::min(working, std::max(static_cast<double>(all_ns) - asleep, 0.0));
    }
    return asleep > working / 2 &&
           (working - asleep / 4) / kSleepCostNs < static_cast<double>(polls);
  }
};
LIBPROF_PACK(PollGaps, working_ns, sleeping_ns, awake_ns, samples, polls, all_ns, expected_samples,
             missed_sleep, has_stack_of_work)

// By track, and by an index into RankTrace::sites.
using GapsByTrack = std::map<std::pair<uint32_t, uint32_t>, PollGaps>;

// The stacks in which the program has called the system to sleep. Python before 3.11 uses select.
using SleepStacks = std::set<uint32_t>;

SleepStacks FindSleepStacks(const Run& run, SourceNames& names) {
  const Catalog& catalog = run.catalog;
  SleepStacks found;
  if (std::ranges::none_of(run.ranks, [&](const RankTrace& any) { return HasPolls(any, catalog); }))
    return found;
  for (uint32_t id = 0; id < catalog.stacks().size(); ++id) {
    const Catalog::Stack& stack = catalog.stacks()[id];
    const auto caller = std::ranges::find_if(stack.addresses, [&](const Catalog::Address& any) {
      return OwnerOf(any, catalog) != CodeOwner::kSystem;
    });
    if (caller == stack.addresses.begin() || caller == stack.addresses.end() ||
        OwnerOf(*caller, catalog) != CodeOwner::kProgram)
      continue;
    const std::string& called = names.At(stack, caller[-1]).back().function;
    if (called.find("sleep") != std::string::npos || called.ends_with("select")) found.insert(id);
  }
  return found;
}

// A short sleep often ends on the interrupt that wakes the sampler, which then finds the thread
// queued or in the kernel. Its stack still tells what it was doing.
void AddSample(const RunActivity& sample, const Catalog& catalog, const SleepStacks& sleeps,
               PollGaps& gaps) {
  const ThreadState state = sleeps.contains(sample.stack) ? ThreadState::kBlocked : sample.State();
  const std::vector<Catalog::Address>& frames = catalog.stacks()[sample.stack].addresses;
  const CodeOwner owner = frames.empty() ? CodeOwner::kProgram : OwnerOf(frames.front(), catalog);
  const bool is_in_poll = owner == CodeOwner::kMpi || owner == CodeOwner::kLibprof;
  ++gaps.samples;
  if (state != ThreadState::kBlocked) AddTime(gaps.awake_ns, sample.WeightNs());
  if (state == ThreadState::kBlocked) {
    AddTime(gaps.sleeping_ns, sample.WeightNs());
  } else if (state == ThreadState::kIo || state == ThreadState::kGc ||
             (state == ThreadState::kRunning && !is_in_poll)) {
    AddTime(gaps.working_ns, sample.WeightNs());
    gaps.has_stack_of_work |= !frames.empty();
  }
}

// Null for a slice that is no poll.
PollGaps* GapsBefore(const Slice& slice, const std::optional<EmptyPolls>& polls,
                     const Catalog& catalog, std::map<uint32_t, PollGaps>& gaps) {
  if (polls) return &gaps[polls->site_index];
  if (slice.operations.empty() || !IsPoll(catalog.RoleAt(slice.shape().site))) return nullptr;
  return &gaps[slice.shape().site_index];
}

// What one thread's samples stand for.
struct Coverage {
  Tally weights;
  std::optional<int64_t> last_ns;
  double unsampled = 0;  // The nanoseconds from the first to the last that none stands for.

  void Add(const RunActivity& sample) {
    weights.Add(sample.WeightNs());
    if (const std::optional<int64_t> before_ns = std::exchange(last_ns, sample.begin_ns)) {
      unsampled += static_cast<double>(sample.begin_ns - *before_ns) -
                   static_cast<double>(sample.WeightNs());
    }
  }

  double SamplesIn(int64_t ns) const {
    return Ratio(ns, weights.time_ns) * static_cast<double>(weights.count);
  }
};

// The time of sleeps that the sampler missed is in no sample at all. So is time in which the job
// was stopped or paused, which is why no more is added than was seen.
void AddMissedSleep(double unsampled, std::map<uint32_t, PollGaps>& gaps) {
  double seen = 1;
  for (const auto& [site, own] : gaps) seen += static_cast<double>(own.sleeping_ns);
  const double share = std::clamp(unsampled / seen, 0.0, 1.0);
  for (auto& [site, own] : gaps) own.missed_sleep = share * static_cast<double>(own.sleeping_ns);
}

// By the index of the later poll's site.
std::map<uint32_t, PollGaps> GapsOf(const RankTrace& rank, const ThreadTrace& thread,
                                    const Catalog& catalog, const SleepStacks& sleeps) {
  std::map<uint32_t, PollGaps> gaps;
  ReadContext context(catalog);
  ActivityReader samples(rank, context, ActivityReader::Part::kSamples);
  RunActivity sample;
  Coverage coverage;
  bool has_sample = samples.Next(sample);
  std::optional<int64_t> polled_ns;  // When the slice before ended, if it was empty polls.
  for (SliceReader reader(rank, thread, context); has_sample && reader.Next();) {
    const Slice slice = reader.slice();
    const std::optional<EmptyPolls> polls = EmptyPolls::Of(slice, rank, catalog);
    PollGaps* own = GapsBefore(slice, polls, catalog, gaps);
    const int64_t from_ns = polled_ns.value_or(polls ? slice.begin_ns : kNeverNs);
    for (; has_sample && sample.begin_ns < slice.end_ns; has_sample = samples.Next(sample)) {
      if (sample.shape.thread != thread.os_thread_id) continue;
      coverage.Add(sample);
      if (own != nullptr && sample.begin_ns >= from_ns) AddSample(sample, catalog, sleeps, *own);
    }
    if (own != nullptr && from_ns < slice.end_ns) AddTime(own->all_ns, slice.end_ns - from_ns);
    if (own != nullptr && polls) AddTime(own->polls, polls->count);
    polled_ns = polls ? std::optional(slice.end_ns) : std::nullopt;
  }
  for (auto& [site, own] : gaps) own.expected_samples = coverage.SamplesIn(own.all_ns);
  AddMissedSleep(coverage.unsampled, gaps);
  return gaps;
}

void AddRank(const Run& run, uint32_t index, const SleepStacks& sleeps, GapsByTrack& all) {
  // Each thread takes a pass over the rank's samples.
  constexpr size_t kMaxThreads = 64;
  const RankTrace& rank = run.ranks[index];
  if (rank.activities.samples.empty() || !HasPolls(rank, run.catalog)) return;
  for (uint32_t thread = 0; thread < std::min(rank.threads.size(), kMaxThreads); ++thread) {
    for (const auto& [site, gaps] : GapsOf(rank, rank.threads[thread], run.catalog, sleeps))
      all[{run.tracks.OfThread(index, thread), site}] = gaps;
  }
}

}  // namespace

SleepingPolls FindSleepingPolls(const Job& job, SourceNames& names) {
  const Run& run = job.run;
  const SleepStacks sleeps = job.executor.OnLeader([&] { return FindSleepStacks(run, names); });
  GapsByTrack all;
  job.ReduceShards(
      [&](uint32_t shard) {
        GapsByTrack own;
        for (const uint32_t rank : job.sharding.ranks[shard]) AddRank(run, rank, sleeps, own);
        return own;
      },
      [&](GapsByTrack own) { all.merge(own); });
  const auto site_of = [&](const std::pair<uint32_t, uint32_t>& key) {
    return run.ranks[run.tracks[key.first].rank].sites[key.second];
  };
  std::map<uint32_t, PollGaps> by_site;
  std::map<std::pair<uint32_t, int>, PollGaps> by_pace;
  for (const auto& [key, gaps] : all) {
    by_site[site_of(key)].Add(gaps);
    for (const int step : {-1, 0, 1}) by_pace[{key.first, gaps.Pace() + step}].Add(gaps);
  }
  SleepingPolls sleeping;
  for (const auto& [key, gaps] : all) {
    // With few samples, a thread is taken to do what all threads do at that site. If those have few
    // too, and none shows work, it is taken to do what it does in all its loops of about that pace.
    const PollGaps& own = gaps.HasEnoughSamples() ? gaps : by_site[site_of(key)];
    const bool is_unknown = !own.HasEnoughSamples() && !own.has_stack_of_work;
    if (own.Sleeps() || (is_unknown && by_pace[{key.first, gaps.Pace()}].Sleeps()))
      sleeping.insert(key);
  }
  job.executor.Share(sleeping);
  return sleeping;
}

}  // namespace libprof
