#include "merge/analyse/gains/graph.h"

#include <numeric>

#include "merge/base/words.h"

namespace libprof {
namespace {

std::optional<uint32_t> FindLane(const std::vector<Lane>& lanes, uint32_t window, uint32_t track) {
  const auto key = [](const Lane& lane) { return std::pair(lane.window, lane.track); };
  const auto found = std::ranges::lower_bound(lanes, std::pair(window, track), {}, key);
  if (found == lanes.end() || key(*found) != std::pair(window, track)) return std::nullopt;
  return found - lanes.begin();
}

bool IsAwaited(WaitKind kind, const Change& change) {
  if (kind == WaitKind::kGpu) return change.awaits_gpus;
  return change.awaits_messages || kind > WaitKind::kLateReceiver;
}

}  // namespace

Graph::Graph(Schedule schedule, const Tracks& tracks, const std::vector<uint32_t>& rows)
    : windows_(schedule.windows.all().size(), {kNeverNs, kLongAgoNs}), links_(schedule.links) {
  size_t count = 0;
  for (const Lane& lane : schedule.lanes) count += lane.spans.size();
  spans_.reserve(count);
  for (Lane& lane : schedule.lanes) {
    AddLane(lane, tracks, rows);
    lane.spans = std::vector<Lane::Span>();
  }
  Ends ends(lanes_.size());
  for (const LinkEnd& end : schedule.ends) {
    const std::span<const Interval> later = schedule.windows.From(end.at_ns);
    if (later.empty() || later.front().begin_ns > end.at_ns) continue;
    const auto window = static_cast<uint32_t>(windows_.size() - later.size());
    if (const std::optional<uint32_t> lane = FindLane(schedule.lanes, window, end.track))
      ends[*lane].push_back(end);
  }
  schedule.ends = std::vector<LinkEnd>();
  NoteLaunches(ends);
  TieToMainThreads(schedule.lanes, tracks, ends);
  std::vector<std::vector<Step>> by_lane;
  for (uint32_t lane = 0; lane < lanes_.size(); ++lane)
    by_lane.push_back(StepsOf(lane, std::move(ends[lane])));
  Order(by_lane);
  for (Interval& window : windows_) {
    if (window.begin_ns > window.end_ns) window = {0, 0};
  }
}

void Graph::AddLane(const Lane& lane, const Tracks& tracks, const std::vector<uint32_t>& rows) {
  const Track& track = tracks[lane.track];
  const auto first = static_cast<uint32_t>(spans_.size());
  int64_t now_ns = lane.begin_ns;
  for (const Lane::Span& span : lane.spans) {
    const uint32_t row = span.row == Lane::kWaiting ? span.row : std::min(rows[span.row], kFixed);
    spans_.push_back({now_ns, span.end_ns - now_ns, row, static_cast<uint32_t>(lanes_.size())});
    now_ns = span.end_ns;
  }
  lanes_.push_back({lane.window, track.rank, first, static_cast<uint32_t>(spans_.size()),
                    track.is_stream, tracks.Main(track.rank) == lane.track, lane.begin_ns,
                    track.is_helper});
  Interval& window = windows_[lane.window];
  window = {std::min(window.begin_ns, lane.begin_ns), std::max(window.end_ns, now_ns)};
}

// What starts another thread is not traced, so it is taken to keep its place in the main thread's
// course.
void Graph::TieToMainThreads(const std::vector<Lane>& lanes, const Tracks& tracks, Ends& ends) {
  for (uint32_t at = 0; at < lanes_.size(); ++at) {
    LaneInfo& lane = lanes_[at];
    const std::optional<uint32_t> track = tracks.Main(lane.rank);
    const std::optional<uint32_t> main =
        track ? FindLane(lanes, lane.window, *track) : std::nullopt;
    if (!main || main == at) continue;
    const Span& last = spans_[lanes_[*main].last - 1];
    if (lane.start_ns <= lanes_[*main].start_ns || lane.start_ns > last.begin_ns + last.ns)
      continue;
    ends[*main].push_back({lane.start_ns, *track, links_});
    ends[at].push_back({lane.start_ns, lanes[at].track, links_++, LinkEnd::Role::kLeavesWait,
                        WaitKind::kIdleStream});
    lane.start_ns = lanes_[*main].start_ns;
  }
}

void Graph::NoteLaunches(const Ends& ends) {
  launches_.resize(lanes_.size());
  if (std::ranges::none_of(lanes_, &LaneInfo::is_stream)) return;
  std::vector<int64_t> entered_ns(links_, kNeverNs);  // By a thread.
  for (uint32_t lane = 0; lane < lanes_.size(); ++lane) {
    for (const LinkEnd& end : ends[lane]) {
      if (!lanes_[lane].is_stream && end.role == LinkEnd::Role::kEnters)
        entered_ns[end.link] = end.at_ns;
    }
  }
  for (uint32_t lane = 0; lane < lanes_.size(); ++lane) {
    for (const LinkEnd& end : ends[lane]) {
      if (end.kind == WaitKind::kIdleStream && entered_ns[end.link] != kNeverNs)
        launches_[lane].emplace_back(end.at_ns, entered_ns[end.link]);
    }
    std::ranges::sort(launches_[lane]);
  }
}

int64_t Graph::LaunchOf(uint32_t span) const {
  const Span& own = spans_[span];
  const auto& launches = launches_[own.lane];
  const auto later = std::ranges::upper_bound(launches, std::pair(own.begin_ns, kNeverNs));
  return later != launches.begin() ? later[-1].second : own.begin_ns;
}

std::vector<Graph::Step> Graph::StepsOf(uint32_t lane, std::vector<LinkEnd> ends) const {
  std::ranges::stable_sort(ends, {},
                           [](const LinkEnd& end) { return std::pair(end.at_ns, end.role); });
  std::vector<Step> steps;
  steps.reserve(ends.size());
  uint32_t span = lanes_[lane].first;
  for (const LinkEnd& end : ends) {
    while (span + 1 < lanes_[lane].last && spans_[span + 1].begin_ns < end.at_ns) ++span;
    const double part =
        std::clamp(Ratio(end.at_ns - spans_[span].begin_ns, spans_[span].ns), 0.0, 1.0);
    steps.push_back(
        {part, span, lane, end.link, end.hops, end.kind, end.role == LinkEnd::Role::kEnters});
  }
  return steps;
}

// Each lane goes on until it comes to a link that some have yet to enter. Where the clocks are off,
// lanes may hold each other up, and then one goes on regardless.
void Graph::Order(const std::vector<std::vector<Step>>& by_lane) {
  std::vector<uint32_t> missing(links_);
  size_t count = 0;
  for (const std::vector<Step>& steps : by_lane) {
    for (const Step& step : steps) missing[step.link] += step.enters ? 1 : 0;
    count += steps.size();
  }
  steps_.reserve(count);
  std::vector<size_t> next(by_lane.size());
  std::multimap<uint32_t, uint32_t> held;  // Lanes, by link.
  std::vector<uint32_t> ready(by_lane.size());
  std::iota(ready.begin(), ready.end(), 0);
  const auto release = [&](uint32_t link) {
    missing[link] = 0;
    const auto [first, last] = held.equal_range(link);
    for (auto lane = first; lane != last; ++lane) ready.push_back(lane->second);
    held.erase(first, last);
  };
  const auto run = [&](uint32_t lane) {
    for (size_t& at = next[lane]; at < by_lane[lane].size(); ++at) {
      const Step& step = by_lane[lane][at];
      if (!step.enters && missing[step.link] != 0) return void(held.emplace(step.link, lane));
      steps_.push_back(step);
      if (step.enters && missing[step.link] != 0 && --missing[step.link] == 0) release(step.link);
    }
  };
  while (!ready.empty() || !held.empty()) {
    if (ready.empty()) release(held.begin()->first);
    const uint32_t lane = ready.back();
    ready.pop_back();
    run(lane);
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
  // A lane's clock is its offset, and the lengths of all spans before.
  std::vector<double> offsets_ns;
  offsets_ns.reserve(lanes_.size());
  for (const LaneInfo& lane : lanes_)
    offsets_ns.push_back(static_cast<double>(lane.start_ns) - before_ns[lane.first]);
  std::vector<double> entered_ns(links_, -std::numeric_limits<double>::infinity());
  const auto latency_ns = static_cast<double>(change.latency_ns);
  for (const Step& step : steps_) {
    const double ns = before_ns[step.span] + step.part * lengths_ns[step.span];
    double& offset_ns = offsets_ns[step.lane];
    if (step.enters) {
      entered_ns[step.link] = std::max(entered_ns[step.link], offset_ns + ns);
    } else if (IsAwaited(step.kind, change)) {
      offset_ns = std::max(offset_ns, entered_ns[step.link] + step.hops * latency_ns - ns);
    }
  }
  std::vector<double> taken_ns(windows_.size());
  for (size_t at = 0; at < lanes_.size(); ++at) {
    const LaneInfo& lane = lanes_[at];
    if (lane.is_helper) continue;
    taken_ns[lane.window] =
        std::max(taken_ns[lane.window], offsets_ns[at] + before_ns[lane.last] -
                                            static_cast<double>(windows_[lane.window].begin_ns));
  }
  return std::accumulate(taken_ns.begin(), taken_ns.end(), 0.0);
}

}  // namespace libprof
