// One group's part in a replay. replay.h describes the method.
#pragma once

#include <tsl/robin_map.h>

#include <deque>

#include "merge/analyse/waits/cursor.h"

namespace libprof {

// What a cause tells the waiter's group. It is followed by that many entries of its history.
struct alignas(History::Entry) CauseMessage {
  uint32_t cause = 0;
  uint32_t waiter = 0;
  uint64_t entries = 0;
  uint64_t count = 0;  // The history's.
  int64_t until_ns = 0;
  SyncPoints sync_points;
};

struct ReplayShuffles {
  explicit ReplayShuffles(const Job& job)
      : waits(job.executor, job.sharding.groups), histories(job.executor, job.sharding.groups) {}

  Shuffle<Wait> waits;                // To their causes.
  Shuffle<History::Entry> histories;  // With a CauseMessage in the room of some entries.
};

// What a group has found.
struct GroupResults {
  struct Caused {
    int64_t ns = 0;
    int64_t gpu_ns = 0;
  };

  std::vector<std::pair<uint32_t, RowTimes>> rows;  // Of its own ranks.
  std::vector<std::pair<uint32_t, Caused>> caused;  // By row, of any rank.
  std::vector<std::pair<uint32_t, TrackTimes>> tracks;
  std::vector<WaitTotal> waits;
  SampleTimes samples;
  std::vector<TrackWindow> track_windows;
};
LIBPROF_PACK(GroupResults, rows, caused, tracks, waits, samples, track_windows)

class GroupReplay {
 public:
  GroupReplay(ReplayState& all, ReplayShuffles& shuffles, uint32_t group);

  // An epoch has the waits that end before `end_ns`. It takes a round of BeginEpoch, one of
  // FirstRound, and then NextRound for as long as any group sends anything.
  void BeginEpoch(int64_t end_ns);
  void FirstRound();
  void NextRound();
  // After the last epoch, which ends at kNeverNs.
  GroupResults Finish();

 private:
  struct TrackState {
    std::vector<Wait> waits;  // Of this epoch, in which it has a part.
    size_t next = 0;
    std::unique_ptr<Cursor> cursor;  // Only while it is under way.
    bool is_ready = false;
    bool has_finished = false;
    uint32_t track = 0;
    uint32_t rank = 0;
    size_t own_count = 0;        // Of `waits`, until they are sorted.
    std::vector<uint64_t> sent;  // By group: how much of its history that has been sent.
    ScratchList<Wait>::Reader reader;

    const Wait* Next() const { return next < waits.size() ? &waits[next] : nullptr; }
  };

  struct Mirror {
    History history;
    std::vector<History::Entry> messages;  // As in the shuffle.
    size_t next = 0;

    CauseMessage Next() const;
  };

  TrackState& StateOf(uint32_t track) { return tracks_[local_[track]]; }
  bool HasEndedBy(uint32_t track, int64_t ns) const { return ends_ns_[track] < ns; }
  bool IsSent(const Wait& wait) const;
  Cursor& CursorOf(TrackState& state);
  void Sort(TrackState& state);
  void Wake(TrackState& state);
  void Release(TrackState& state);
  void RunReady();
  void Run(TrackState& state);
  bool TakeOwn(TrackState& state, const Wait& wait);
  void Send(TrackState& cause, const Wait& wait);
  void SettleHere(TrackState& waiter, TrackState& cause, const Wait& wait);
  bool SettleFromMirror(TrackState& waiter, const Wait& wait);
  int64_t NoteSync(const Wait& wait, const SyncPoints& waiter, const SyncPoints& cause);
  void Charge(const Wait& wait, TrackState& waiter, std::span<const BlameSplitter::Share> shares);
  void FinishIfEnded(TrackState& state);

  ReplayState& all_;
  ReplayShuffles& shuffles_;
  const uint32_t group_;
  const bool has_others_;
  GroupState shared_;
  BlameSplitter splitter_;
  int64_t end_ns_ = 0;  // Of the epoch.
  // These are by track, for all of the run's.
  std::vector<uint32_t> local_;  // An index into tracks_, for the group's own.
  std::vector<uint32_t> groups_;
  std::vector<uint32_t> ranks_;
  std::vector<int64_t> ends_ns_;
  std::vector<TrackState> tracks_;
  std::vector<TrackState*> ready_;
  std::vector<Wait> sort_buffer_;
  std::vector<size_t> run_ends_;
  std::unordered_map<uint32_t, Mirror> mirrors_;          // By track.
  tsl::robin_map<uint64_t, int64_t, Scatter> synced_ns_;  // By pair of tracks.
  tsl::robin_map<uint64_t, WaitTotal, Scatter> totals_;
  tsl::robin_map<uint32_t, GroupResults::Caused, Scatter> caused_;
};

}  // namespace libprof
