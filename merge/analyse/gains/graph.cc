#include "merge/analyse/gains/graph.h"

#include <numeric>

#include "merge/base/numbers.h"

namespace libprof {
namespace {

std::optional<uint32_t> FindTrackWindow(const std::vector<TrackWindow>& track_windows,
                                        uint32_t window, uint32_t track) {
  const auto key = [](const TrackWindow& track_window) {
    return std::pair(track_window.window, track_window.track);
  };
  const auto found = std::ranges::lower_bound(track_windows, std::pair(window, track), {}, key);
  if (found == track_windows.end() || key(*found) != std::pair(window, track)) return std::nullopt;
  return found - track_windows.begin();
}

bool IsAwaited(WaitKind kind, const Change& change) {
  if (kind == WaitKind::kGpu) return change.awaits_gpus;
  return change.awaits_messages || kind > WaitKind::kLateReceiver;
}

}  // namespace

Graph::Graph(Schedule schedule, const Tracks& tracks, const std::vector<uint32_t>& rows)
    : windows_(schedule.windows.all().size(), {kNeverNs, kLongAgoNs}), links_(schedule.links) {
  size_t count = 0;
  for (const TrackWindow& track_window : schedule.track_windows) count += track_window.spans.size();
  spans_.reserve(count);
  for (TrackWindow& track_window : schedule.track_windows) {
    AddTrackWindow(track_window, tracks, rows);
    track_window.spans = std::vector<TrackWindow::Span>();
  }
  Ends ends(track_windows_.size());
  for (const LinkEnd& end : schedule.ends) {
    const std::span<const Interval> later = schedule.windows.From(end.at_ns);
    if (later.empty() || later.front().begin_ns > end.at_ns) continue;
    const auto window = static_cast<uint32_t>(windows_.size() - later.size());
    if (const std::optional<uint32_t> track_window =
            FindTrackWindow(schedule.track_windows, window, end.track))
      ends[*track_window].push_back(end);
  }
  schedule.ends = std::vector<LinkEnd>();
  NoteLaunches(ends);
  TieToMainThreads(schedule.track_windows, tracks, ends);
  std::vector<std::vector<LinkEvent>> by_track_window;
  for (uint32_t track_window = 0; track_window < track_windows_.size(); ++track_window)
    by_track_window.push_back(EventsOf(track_window, std::move(ends[track_window])));
  Order(by_track_window);
  for (Interval& window : windows_) {
    if (window.begin_ns > window.end_ns) window = {0, 0};
  }
}

void Graph::AddTrackWindow(const TrackWindow& track_window, const Tracks& tracks,
                           const std::vector<uint32_t>& rows) {
  const Track& track = tracks[track_window.track];
  const auto first = static_cast<uint32_t>(spans_.size());
  int64_t now_ns = track_window.begin_ns;
  for (const TrackWindow::Span& span : track_window.spans) {
    const uint32_t row =
        span.row == TrackWindow::kWaiting ? span.row : std::min(rows[span.row], kFixed);
    spans_.push_back(
        {now_ns, span.end_ns - now_ns, row, static_cast<uint32_t>(track_windows_.size())});
    now_ns = span.end_ns;
  }
  track_windows_.push_back({track_window.window, track.rank, first,
                            static_cast<uint32_t>(spans_.size()), track.is_stream,
                            tracks.Main(track.rank) == track_window.track, track_window.begin_ns,
                            track.is_helper});
  Interval& window = windows_[track_window.window];
  window = {std::min(window.begin_ns, track_window.begin_ns), std::max(window.end_ns, now_ns)};
}

// The call that starts a thread is not traced. A thread is therefore linked to the point that its
// rank's main thread had reached when it began.
void Graph::TieToMainThreads(const std::vector<TrackWindow>& track_windows, const Tracks& tracks,
                             Ends& ends) {
  for (uint32_t at = 0; at < track_windows_.size(); ++at) {
    TrackWindowInfo& track_window = track_windows_[at];
    const std::optional<uint32_t> track = tracks.Main(track_window.rank);
    const std::optional<uint32_t> main =
        track ? FindTrackWindow(track_windows, track_window.window, *track) : std::nullopt;
    if (!main || main == at) continue;
    const Span& last = spans_[track_windows_[*main].last - 1];
    if (track_window.start_ns <= track_windows_[*main].start_ns ||
        track_window.start_ns > last.begin_ns + last.ns)
      continue;
    ends[*main].push_back({track_window.start_ns, *track, links_});
    ends[at].push_back({track_window.start_ns, track_windows[at].track, links_++,
                        LinkEnd::Role::kLeavesWait, WaitKind::kIdleStream});
    track_window.start_ns = track_windows_[*main].start_ns;
  }
}

void Graph::NoteLaunches(const Ends& ends) {
  launches_.resize(track_windows_.size());
  if (std::ranges::none_of(track_windows_, &TrackWindowInfo::is_stream)) return;
  std::vector<int64_t> entered_ns(links_, kNeverNs);  // By a thread.
  for (uint32_t track_window = 0; track_window < track_windows_.size(); ++track_window) {
    for (const LinkEnd& end : ends[track_window]) {
      if (!track_windows_[track_window].is_stream && end.role == LinkEnd::Role::kEnters)
        entered_ns[end.link] = end.at_ns;
    }
  }
  for (uint32_t track_window = 0; track_window < track_windows_.size(); ++track_window) {
    for (const LinkEnd& end : ends[track_window]) {
      if (end.kind == WaitKind::kIdleStream && entered_ns[end.link] != kNeverNs)
        launches_[track_window].emplace_back(end.at_ns, entered_ns[end.link]);
    }
    std::ranges::sort(launches_[track_window]);
  }
}

int64_t Graph::LaunchOf(uint32_t span) const {
  const Span& own = spans_[span];
  const auto& launches = launches_[own.track_window];
  const auto later = std::ranges::upper_bound(launches, std::pair(own.begin_ns, kNeverNs));
  return later != launches.begin() ? later[-1].second : own.begin_ns;
}

std::vector<Graph::LinkEvent> Graph::EventsOf(uint32_t track_window,
                                              std::vector<LinkEnd> ends) const {
  std::ranges::stable_sort(ends, {},
                           [](const LinkEnd& end) { return std::pair(end.at_ns, end.role); });
  std::vector<LinkEvent> events;
  events.reserve(ends.size());
  uint32_t span = track_windows_[track_window].first;
  for (const LinkEnd& end : ends) {
    while (span + 1 < track_windows_[track_window].last && spans_[span + 1].begin_ns < end.at_ns)
      ++span;
    const double part =
        std::clamp(Ratio(end.at_ns - spans_[span].begin_ns, spans_[span].ns), 0.0, 1.0);
    events.push_back({part, span, track_window, end.link, end.hops, end.kind,
                      end.role == LinkEnd::Role::kEnters});
  }
  return events;
}

// Sorts the events topologically. Each track window goes on until it would leave a link that some
// other has yet to enter. Where the clocks are off, the links may form a cycle, which is broken by
// releasing one link early.
void Graph::Order(const std::vector<std::vector<LinkEvent>>& by_track_window) {
  std::vector<uint32_t> missing(links_);
  size_t count = 0;
  for (const std::vector<LinkEvent>& events : by_track_window) {
    for (const LinkEvent& event : events) missing[event.link] += event.enters ? 1 : 0;
    count += events.size();
  }
  events_.reserve(count);
  std::vector<size_t> next(by_track_window.size());
  std::multimap<uint32_t, uint32_t> held;  // Track windows, by link.
  std::vector<uint32_t> ready(by_track_window.size());
  std::iota(ready.begin(), ready.end(), 0);
  const auto release = [&](uint32_t link) {
    missing[link] = 0;
    const auto [first, last] = held.equal_range(link);
    for (auto track_window = first; track_window != last; ++track_window)
      ready.push_back(track_window->second);
    held.erase(first, last);
  };
  const auto run = [&](uint32_t track_window) {
    for (size_t& at = next[track_window]; at < by_track_window[track_window].size(); ++at) {
      const LinkEvent& event = by_track_window[track_window][at];
      if (!event.enters && missing[event.link] != 0)
        return void(held.emplace(event.link, track_window));
      events_.push_back(event);
      if (event.enters && missing[event.link] != 0 && --missing[event.link] == 0)
        release(event.link);
    }
  };
  while (!ready.empty() || !held.empty()) {
    if (ready.empty()) release(held.begin()->first);
    const uint32_t track_window = ready.back();
    ready.pop_back();
    run(track_window);
  }
}

std::vector<double> Graph::Lengths() const {
  std::vector<double> lengths_ns(spans_.size());
  std::ranges::transform(spans_, lengths_ns.begin(), [](const Span& span) {
    return span.IsWait() ? 0 : static_cast<double>(span.ns);
  });
  return lengths_ns;
}

double Graph::Replay(const std::vector<double>& lengths_ns, const Change& change) const {
  std::vector<double> before_ns(lengths_ns.size() + 1);
  std::partial_sum(lengths_ns.begin(), lengths_ns.end(), before_ns.begin() + 1);
  // A track window's clock is its offset plus the lengths of all earlier spans.
  std::vector<double> offsets_ns;
  offsets_ns.reserve(track_windows_.size());
  for (const TrackWindowInfo& track_window : track_windows_)
    offsets_ns.push_back(static_cast<double>(track_window.start_ns) -
                         before_ns[track_window.first]);
  std::vector<double> entered_ns(links_, -std::numeric_limits<double>::infinity());
  const auto latency_ns = static_cast<double>(change.latency_ns);
  for (const LinkEvent& event : events_) {
    const double ns = before_ns[event.span] + event.part * lengths_ns[event.span];
    double& offset_ns = offsets_ns[event.track_window];
    if (event.enters) {
      entered_ns[event.link] = std::max(entered_ns[event.link], offset_ns + ns);
    } else if (IsAwaited(event.kind, change)) {
      offset_ns = std::max(offset_ns, entered_ns[event.link] + event.hops * latency_ns - ns);
    }
  }
  std::vector<double> taken_ns(windows_.size());
  for (size_t at = 0; at < track_windows_.size(); ++at) {
    const TrackWindowInfo& track_window = track_windows_[at];
    if (track_window.is_helper) continue;
    taken_ns[track_window.window] =
        std::max(taken_ns[track_window.window],
                 offsets_ns[at] + before_ns[track_window.last] -
                     static_cast<double>(windows_[track_window.window].begin_ns));
  }
  return std::accumulate(taken_ns.begin(), taken_ns.end(), 0.0);
}

}  // namespace libprof
