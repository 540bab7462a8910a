#pragma once

#include "merge/analyse/analysis.h"
#include "merge/analyse/flat_slices.h"
#include "merge/analyse/waits/blame.h"

namespace libprof {

// The part of a Profile's row that only its own rank's tracks add to.
struct RowTimes {
  int64_t own_ns = 0;
  int64_t critical_ns = 0;
  int64_t wait_ns = 0;
  Moments passes;
};

// What the cursors of all groups in a process share. Each adds only to its own rank's entries.
struct ReplayState {
  const Job& job;
  const Dependencies& found;
  const RowIndex& rows;
  // Null for a track that nobody observes.
  std::function<std::unique_ptr<TrackObserver>(uint32_t)> observer_of;
  ChartBuilder* chart;  // It may be null.
  size_t history_entries;
  const std::vector<uint32_t>& stack_kinds;  // Samples::KindsOfStacks.
  std::vector<RowTimes> row_times;
  std::vector<TrackTimes> track_times;
};

// What the cursors of one group share.
struct GroupState {
  ReadContext context;
  SliceBatch scratch;
  SampleTimes samples;
  std::vector<TrackWindow> track_windows;
};

// Moves forwards along one track, and charges each moment to a row of the Profile, either as the
// track's own time or as waiting. On the way it fills the track's History, its part of the Schedule
// and its row of the time chart.
class Cursor {
 public:
  Cursor(ReplayState& all, GroupState& group, uint32_t track);

  // Charges all time up to `to_ns` as the track's own.
  void Advance(int64_t to_ns);
  // Advances past each begin and end of a critical path segment that comes before `ns`. Call it
  // before settling a wait that ends at `ns`, whether the track is the waiter or the cause.
  void PassPathBefore(int64_t ns) {
    while (path_toggles_ns_ < ns) TogglePath();
  }
  // Advances to the begin of one of the track's own waits.
  void Enter(const Wait& wait);
  // Advances to the end of that wait, and charges the time as waiting. In the track's history, the
  // shares stand for that time.
  void Leave(const Wait& wait, std::span<const BlameSplitter::Share> shares);
  void Finish();

  BlameSplitter::Participant participant() const { return {rows_, history_}; }
  SyncPoints& sync_points() { return sync_points_; }

 private:
  template <typename Spend>
  void Pass(int64_t to_ns, Spend spend);
  void Load();
  void AbsorbSleeps();
  void Refill();
  void TogglePath();
  template <typename Spend>
  void InScope(int64_t begin_ns, int64_t end_ns, Spend spend) const;
  void ChargeOwn(uint32_t row, int64_t begin_ns, int64_t end_ns, bool is_inside);
  void TakeSamples(uint32_t row, int64_t begin_ns, int64_t end_ns);

  int64_t now_ns_;
  FlatSlice slice_{kLongAgoNs, kLongAgoNs};  // That it is in, or comes to next.
  uint32_t row_ = 0;
  uint32_t row_before_ = 0;
  int64_t before_ns_ = 0;     // The length of what comes before that slice.
  bool is_in_polls_ = false;  // That slice and the one before are both polls.
  int64_t outside_ns_ = 0;
  bool on_path_ = false;
  bool has_samples_;
  int64_t path_toggles_ns_ = kNeverNs;
  size_t next_slice_ = 0;
  std::vector<FlatSlice> slices_;
  History history_;
  std::optional<ChartBuilder::RankWriter> chart_writer_;  // If it stands for its rank.
  SyncPoints sync_points_;
  TrackWindowWriter track_window_writer_;
  const Intervals* const scope_;  // Null for all the time.
  ReplayState& all_;
  const RowIndex::Rank& rows_;
  GroupState& group_;
  const uint32_t index_;
  const Track& track_;
  std::unique_ptr<TrackObserver> observer_;
  ScratchList<PathSegment>::Reader path_;
  ScratchList<TrackSample>::Reader samples_;
  FlatSliceReader reader_;
};

}  // namespace libprof
