// Finds where each wait began, by going along all tracks once more.
//
// A wait is settled from the two tracks' histories at the moment that it ends, and its shares then
// become part of the waiter's history. So each track must meet the waits in which it has a part, as
// waiter or as cause, in the order that they ended; waits that end together are ordered by waiter.
// No other order matters. A track runs on until it comes to a wait whose other track is not there
// yet, and whichever of the two arrives second settles it. The earliest wait can always be settled.
//
// Where the two are in different groups, the cause sends what is new in its history and runs on.
// The waiter's group keeps a mirror of that history, which stands in for the cause.
//
// The run is taken in epochs of some thousand waits, so memory follows the tracks and not the time.
#pragma once

#include "merge/analyse/waits/cursor.h"

namespace libprof {

// The leader gets these, and the times of the profile's rows.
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
