#pragma once

#include "merge/analyse/schedule.h"
#include "merge/base/sorted_list.h"
#include "merge/exec/sharding.h"
#include "merge/exec/shuffle.h"
#include "merge/match/poll_loop.h"
#include "merge/model/edges.h"

namespace libprof {

// Which of its rank's threads a sample is of. A worker makes no MPI call, and its samples are on
// the track of the main thread.
enum class ThreadRole : uint8_t { kMain, kCaller, kWorker };

struct TrackSample {
  int64_t at_ns = 0;
  int64_t weight_ns = 0;
  uint32_t stack = 0;
  uint32_t file = 0;  // The Catalog's text, for I/O.
  ThreadState state = ThreadState::kRunning;
  ThreadRole role = ThreadRole::kMain;
};

// What the passes over the trace leave for the search for causes. Each process has the lists of its
// own shards, and each list is in the order that its entries began.
struct Dependencies {
  struct OfTrack {
    ScratchList<Wait> waits;      // They do not overlap.
    ScratchList<NamedSpan> work;  // Of a stream. Its ids are indices into RankTrace::work_names.
    ScratchList<TrackSample> samples;
    ScratchList<PathSegment> path;  // Its parts of the critical path, from the end backwards.
  };

  explicit Dependencies(const Run& run)
      : scope(run),
        tracks(run.tracks),
        store(tracks.size()),
        by_track(tracks.size(), {ScratchList<Wait>(store), ScratchList<NamedSpan>(store),
                                 ScratchList<TrackSample>(store), ScratchList<PathSegment>(store)}),
        ranges(run.ranks.size(), ScratchList<NamedSpan>(store)) {}

  // After a pass: gives every process all tracks' totals.
  void ShareTracks(const Job& job);

  static constexpr uint64_t kWaitsInMark = kSampledKeyStride;

  Scope scope;
  SleepingPolls sleeping_polls;
  Schedule schedule;  // With no windows, nothing is kept for it.
  Tracks tracks;
  ListStore store;
  std::vector<OfTrack> by_track;
  std::vector<ScratchList<NamedSpan>> ranges;  // By rank.
  // In order, when about one in every kWaitsInMark of the run's waits began. All processes have
  // all.
  std::vector<int64_t> marks_ns;
};

// Takes what calls may have waited for, from any shard and in any order, and settles one wait for
// each call: the longest. A late receiver must be clearly so, since a partner that comes late is as
// a rule late for both directions.
class WaitSorter {
 public:
  WaitSorter(const Job& job, Dependencies& found);

  // These are for that shard's task. A wait of no length, or less, is still a link of the schedule:
  // it could have waited.
  void Add(uint32_t shard, const Wait& wait) {
    if (wait.cause != wait.track) links_[shard].Add(wait);
    AddUnlinked(shard, wait);
  }
  LinkLog& links(uint32_t shard) { return links_[shard]; }
  void AddUnlinked(uint32_t shard, const Wait& wait) {
    if (wait.until_ns <= wait.begin_ns || wait.cause == wait.track) return;
    const uint32_t owner = job_.sharding.shard_of_track[wait.track];
    if (owner == shard) return lists_[wait.track].Add(wait);
    shuffle_.Outbox(shard, owner).push_back(wait);
  }

  // Between rounds, and then once in each shard's task.
  void Exchange() { shuffle_.Exchange(); }
  void Receive(uint32_t shard);

  // Fills in the waits, their marks and the links.
  void Finish();

 private:
  struct Rules {
    static int64_t Key(const Wait& wait) { return wait.begin_ns; }
    static bool Follows(const Wait& last, const Wait& next) {
      return next.begin_ns >= last.until_ns;
    }
    static void Combine(Wait& kept, const Wait& other) {
      const auto strength = [](const Wait& wait) {
        const int64_t ns = wait.Length();
        return std::tuple(wait.kind != WaitKind::kLateReceiver ? ns : ns - ns / 8 - 1,
                          wait.until_ns, ~wait.cause, wait.kind, wait.group);
      };
      if (strength(other) > strength(kept)) kept = other;
    }
    static bool Trim(const Wait& last, Wait& next) {
      next.begin_ns = last.until_ns;
      return next.until_ns > next.begin_ns;
    }
  };

  const Job& job_;
  Dependencies& found_;
  std::vector<SortedList<Wait, Rules>> lists_;  // By track.
  std::vector<LinkLog> links_;                  // By shard.
  Shuffle<Wait> shuffle_;
};

}  // namespace libprof
