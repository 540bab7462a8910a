// The replay finds the root cause of each wait: the locations in which the late track spent the
// time that the waiter lost. It goes along all tracks a second time, and also adds up each
// location's own time, its waiting and its time on the critical path.
//
// It assumes that every wait has been found, that one track's waits do not overlap, and that the
// critical path is known.
//
// Each track has a Cursor, which keeps a History of where the track's recent time went. To settle a
// wait is to compare the histories of its waiter and its cause at the moment that the wait ends,
// and to split the wait among locations (blame.h). The shares then become a part of the waiter's
// history, which is how blame passes along a chain of waits.
//
// Each track must therefore take the waits in which it has a part, as waiter or as cause, in the
// order that they ended. Waits that end together are ordered by waiter. No other order matters. A
// track runs on until it comes to a wait whose other track is not there yet, and whichever of the
// two arrives second settles the wait. The earliest wait can always be settled, so the replay
// cannot deadlock.
//
// Tracks are divided into groups, each of which is one task (group_replay.h). Where the waiter is
// in another group, the cause sends the new entries of its history and runs on. The waiter's group
// keeps a mirror of that history, which stands in for the cause.
//
// The run is taken in epochs of some thousand waits, so memory grows with the number of tracks and
// not with the length of the run.
#pragma once

#include "merge/analyse/waits/cursor.h"

namespace libprof {

// The results of the replay. Only the leader gets them, as it does the times of the profile's rows.
struct Replayed {
  std::vector<TrackTimes> tracks;
  std::vector<WaitTotal> waits;  // Longest first.
  SampleTimes samples;
  std::vector<TrackWindow> track_windows;  // By window, and then by track.
};

// Only the leader has a `profile`. `chart` may be null.
Replayed Replay(const Job& job, const Dependencies& found, Profile* profile,
                const std::vector<uint32_t>& stack_kinds,
                std::function<std::unique_ptr<TrackObserver>(uint32_t track)> observer_of,
                ChartBuilder* chart);

}  // namespace libprof
