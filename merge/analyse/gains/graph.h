#pragma once

#include "merge/analyse/change.h"

namespace libprof {

// A Schedule, laid out so that it can be replayed with any lengths for its spans.
//
// Each lane has a clock that moves on by its spans, where a wait takes no time. When it leaves a
// link, it is set forward to the latest clock that has entered. With the measured lengths that
// gives the measured times again.
class Graph {
 public:
  static constexpr uint32_t kFixed =
      TrackWindow::kWaiting - 1;  // In place of a row that is not kept.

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

  // `rows` gives the new number of each of the lanes' rows.
  Graph(Schedule schedule, const Tracks& tracks, const std::vector<uint32_t>& rows);

  const std::vector<Span>& spans() const { return spans_; }
  const std::vector<TrackWindowInfo>& track_windows() const { return track_windows_; }
  // From the begin of each one's first lane to the end of its last.
  const std::vector<Interval>& windows() const { return windows_; }
  // When the work of a stream's span was launched, or else its begin.
  int64_t LaunchOf(uint32_t span) const;

  // As they were measured, by span.
  std::vector<double> Lengths() const;
  // The time that all windows take together. It looks only at what the change says of links.
  double Replay(const std::vector<double>& lengths_ns, const Change& change) const;

 private:
  // An end of a link, in its lane.
  struct LinkEvent {
    double part = 0;  // Of its span, that comes before it.
    uint32_t span = 0;
    uint32_t track_window = 0;
    uint32_t link = 0;
    uint32_t hops = 0;
    WaitKind kind = WaitKind::kLateSender;
    bool enters = false;
  };
  using Ends = std::vector<std::vector<LinkEnd>>;  // By lane.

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
  std::vector<std::vector<std::pair<int64_t, int64_t>>> launches_;  // By lane: from when, and when.
};

}  // namespace libprof
