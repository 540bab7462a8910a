#pragma once

#include "merge/analyse/change.h"

namespace libprof {

// A Schedule, laid out so that it can be replayed with any lengths for its spans. This is how the
// run's time after a change is predicted.
//
// Each track window has a clock, which advances by the lengths of its spans. A wait has no length.
// When a track window leaves a link, its clock is set forward to the latest clock that has entered
// the link, and so the waits arise anew. With the measured lengths, this gives the measured times
// again.
//
// It assumes that a change leaves the links and their order as they were traced. The ends of the
// links are therefore sorted once, and each replay is a single pass over them.
class Graph {
 public:
  // Stands in place of a row that is not kept. No change alters such a span.
  static constexpr uint32_t kFixed = TrackWindow::kWaiting - 1;

  struct Span {
    int64_t begin_ns = 0;
    int64_t ns = 0;
    uint32_t row = 0;
    uint32_t track_window = 0;

    bool IsWait() const { return row == TrackWindow::kWaiting; }
    bool HasRow() const { return row < kFixed; }
  };
  struct TrackWindowInfo {
    uint32_t window = 0;
    uint32_t rank = 0;
    uint32_t first = 0;  // Of its spans.
    uint32_t last = 0;   // One past.
    bool is_stream = false;
    bool is_main = false;
    int64_t start_ns = 0;    // Of its clock.
    bool is_helper = false;  // The run does not wait for its end.
  };

  // `rows` maps the rows of the schedule's spans to their numbers after Profile::Prune.
  Graph(Schedule schedule, const Tracks& tracks, const std::vector<uint32_t>& rows);

  const std::vector<Span>& spans() const { return spans_; }
  const std::vector<TrackWindowInfo>& track_windows() const { return track_windows_; }
  // Each window runs from the earliest begin of its tracks to their latest end.
  const std::vector<Interval>& windows() const { return windows_; }
  // When the work of a stream's span was launched, or else its begin.
  int64_t LaunchOf(uint32_t span) const;

  // As they were measured, by span.
  std::vector<double> Lengths() const;
  // The time that all windows take together. It looks only at what the change says of links.
  double Replay(const std::vector<double>& lengths_ns, const Change& change) const;

 private:
  // The point at which a track window enters or leaves a link.
  struct LinkEvent {
    double part = 0;  // Of its span, that comes before it.
    uint32_t span = 0;
    uint32_t track_window = 0;
    uint32_t link = 0;
    uint32_t hops = 0;
    WaitKind kind = WaitKind::kLateSender;
    bool enters = false;
  };
  using Ends = std::vector<std::vector<LinkEnd>>;  // By track window.

  void AddTrackWindow(const TrackWindow& track_window, const Tracks& tracks,
                      const std::vector<uint32_t>& rows);
  void TieToMainThreads(const std::vector<TrackWindow>& track_windows, const Tracks& tracks,
                        Ends& ends);
  void NoteLaunches(const Ends& ends);
  std::vector<LinkEvent> EventsOf(uint32_t track_window, std::vector<LinkEnd> ends) const;
  void Order(const std::vector<std::vector<LinkEvent>>& by_track_window);

  std::vector<Span> spans_;
  std::vector<TrackWindowInfo> track_windows_;
  std::vector<Interval> windows_;
  uint32_t links_;
  std::vector<LinkEvent> events_;  // A link is entered by all before any leaves it.
  // By track window: when each piece of a stream's work could begin, and when it was launched.
  std::vector<std::vector<std::pair<int64_t, int64_t>>> launches_;
};

}  // namespace libprof
