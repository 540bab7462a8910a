#include "merge/analyse/schedule.h"

#include <cmath>
#include <numbers>

namespace libprof {
namespace {

// Of trace. A call takes 3 or 4 bytes.
constexpr double kMostBytes = 1 << 20;
constexpr double kMostBytesOfRank = 512;
constexpr double kWindowBytesOfRank = 2048;
constexpr double kMaxWindows = 32;

struct Piece {
  Interval time;
  double bytes = 0;
};

// Each chunk's and frame's bytes are taken to be spread evenly over its time.
std::vector<Piece> PiecesOfTraces(const Run& run) {
  std::vector<Piece> pieces;
  for (const RankTrace& rank : run.ranks) {
    const auto add = [&](uint64_t begin_ticks, uint64_t end_ticks, const FileRange& frame) {
      const int64_t begin_ns = rank.scale.Time(begin_ticks);
      pieces.push_back({{begin_ns, std::max(rank.scale.Time(end_ticks), begin_ns + 1)},
                        static_cast<double>(std::max(frame.bytes, frame.message.size()))});
    };
    for (const ThreadTrace& thread : rank.threads) {
      for (const ChunkEntry& chunk : thread.chunks)
        add(chunk.begin_ticks, chunk.end_ticks, chunk.frame);
    }
    if (!rank.activities.TracesGpu()) continue;
    const std::vector<ActivitiesEntry>& frames = rank.activities.frames;
    for (size_t at = 0; at < frames.size(); ++at) {
      add(frames[at].earliest_ticks,
          at + 1 < frames.size() ? frames[at + 1].earliest_ticks : rank.end_ticks,
          frames[at].frame);
    }
  }
  return pieces;
}

// The same bytes, in pieces that do not overlap and lie in `times`.
std::vector<Piece> Flattened(const std::vector<Piece>& pieces, const Intervals& times) {
  std::vector<std::pair<int64_t, double>> turns;  // How the bytes a nanosecond change then.
  for (const auto& [time, bytes] : pieces) {
    const double rate = bytes / static_cast<double>(time.end_ns - time.begin_ns);
    turns.insert(turns.end(), {{time.begin_ns, rate}, {time.end_ns, -rate}});
  }
  std::ranges::sort(turns);
  std::vector<Piece> flat;
  long double rate = 0;
  for (size_t at = 0; at + 1 < turns.size(); ++at) {
    rate += turns[at].second;
    times.ForParts(turns[at].first, turns[at + 1].first, [&](const Interval& part) {
      flat.push_back({part, std::max(static_cast<double>(rate), 0.0) *
                                static_cast<double>(part.end_ns - part.begin_ns)});
    });
  }
  return flat;
}

}  // namespace

void LinkLog::LookUp(int64_t at_ns) {
  const std::vector<Interval>& all = windows_.all();
  const size_t next = all.size() - windows_.From(at_ns).size();
  is_in_window_ = next < all.size() && all[next].begin_ns <= at_ns;
  same_ = is_in_window_ ? all[next]
                        : Interval{next != 0 ? all[next - 1].end_ns + 1 : kLongAgoNs,
                                   next < all.size() ? all[next].begin_ns - 1 : kNeverNs};
}

void TrackWindowWriter::Keep(int64_t begin_ns, const TrackWindow::Span& span) {
  const std::vector<Interval>& all = windows_.all();
  for (; window_ < all.size(); ++window_) {
    const Interval& window = all[window_];
    const Interval part{std::max({begin_ns, window.begin_ns, from_ns_}),
                        std::min(span.end_ns, window.end_ns)};
    if (part.begin_ns < part.end_ns) Append(part, span);
    if (span.end_ns < window.end_ns) break;
  }
  next_ns_ = window_ < all.size() ? all[window_].begin_ns : kNeverNs;
}

// A loop of polls is kept as one span for each of its rows, since its rounds follow the time and
// not the trace's size.
void TrackWindowWriter::Append(const Interval& part, TrackWindow::Span span) {
  if (track_windows_.empty() || track_windows_.back().window != window_)
    track_windows_.push_back({window_, track_, part.begin_ns});
  std::vector<TrackWindow::Span>& spans = track_windows_.back().spans;
  span.end_ns = part.end_ns;
  if (!spans.empty() && spans.back().row == span.row) {
    spans.back().end_ns = span.end_ns;
    return;
  }
  for (size_t at = spans.size(); span.is_in_polls && at-- != 0 && spans[at].is_in_polls;) {
    if (spans[at].row != span.row) continue;
    for (TrackWindow::Span& later : std::span(spans).subspan(at))
      later.end_ns += part.end_ns - part.begin_ns;
    return;
  }
  spans.push_back(span);
}

Schedule Schedule::Plan(const Run& run, const Scope& scope) {
  const std::vector<Piece> pieces = Flattened(PiecesOfTraces(run), scope.common());
  double bytes = 0;
  double ns = 0;
  for (const Piece& piece : pieces) {
    bytes += piece.bytes;
    ns += static_cast<double>(piece.time.end_ns - piece.time.begin_ns);
  }
  const auto ranks = static_cast<double>(run.ranks.size());
  if (bytes <= kMostBytes + kMostBytesOfRank * ranks) return {scope.common()};
  // A call that is kept costs twice what reading it does, and few ranks need only short windows.
  const double most_bytes =
      std::min(kMostBytes / 4 + 4 * kWindowBytesOfRank * ranks + bytes / 128, kMostBytes) +
      kMostBytesOfRank * ranks;

  // Going by bytes alone would pass over a long quiet time, and by time alone could take any size.
  std::vector<double> shares{0};
  for (const auto& [time, own] : pieces) {
    shares.push_back(shares.back() + own / bytes / 2 +
                     static_cast<double>(time.end_ns - time.begin_ns) / ns / 2);
  }
  const auto time_at = [&](double share) {
    const size_t at =
        std::min<size_t>(std::ranges::upper_bound(shares, share) - shares.begin(), pieces.size());
    const Interval& time = pieces[at - 1].time;
    return time.begin_ns + TickScale::Clamp(static_cast<double>(time.end_ns - time.begin_ns) *
                                            (share - shares[at - 1]) /
                                            std::max(shares[at] - shares[at - 1], 1e-300));
  };
  const int count =
      static_cast<int>(std::clamp(most_bytes / ranks / kWindowBytesOfRank, 1.0, kMaxWindows));
  const double width = most_bytes / bytes;
  Intervals windows;
  for (int at = 0; at < count; ++at) {
    // They are spaced unevenly, so that they do not fall in with a period of the program's.
    const double first = at + (1 - width) * std::fmod(0.5 + at * std::numbers::phi, 1);
    windows.Add({time_at(first / count), time_at((first + width) / count)});
  }
  return {windows.Within(scope.common()), true};
}

void Schedule::GatherLinks(const Job& job, std::vector<LinkLog>& logs) {
  job.ReduceShards(
      [&](uint32_t shard) {
        LinkLog& log = logs[shard];
        return std::tuple(std::move(log.ends_), log.links_, log.all_links_);
      },
      [&](const auto& own) {
        const auto& [own_ends, own_links, seen] = own;
        for (const LinkEnd& end : own_ends) ends.emplace_back(end).link += links;
        links += own_links;
        all_links += seen;
      });
}

}  // namespace libprof
