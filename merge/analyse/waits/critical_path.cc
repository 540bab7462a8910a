#include "merge/analyse/waits/critical_path.h"

#include <queue>

namespace libprof {

// How far back the path has been followed.
struct PathWalk {
  uint32_t track = 0;
  int64_t end_ns = 0;
  // The track whose wait led here. Waits that end together are ordered by track.
  uint32_t from_track = ~uint32_t{0};
  bool is_over = true;
};

namespace {

using PathRegions = std::map<uint32_t, CriticalPath::Region>;

// The critical path's time in one rank's ranges. One inside another of its name counts once.
class RegionSweep {
 public:
  RegionSweep(const ScratchList<PathSegment>& segments, PathRegions& regions)
      : segments_(segments.Backwards()), regions_(regions) {}

  // In the order that they began.
  void Add(const NamedSpan& range) {
    CloseUntil(range.begin_ns);
    PassTo(range.begin_ns);
    Open& open = open_[range.id];
    if (open.depth++ == 0) open.path_ns = path_ns_;
    names_.emplace(++added_, range.id);
    ends_.emplace(range.end_ns, added_);
  }

  void CloseUntil(int64_t ns) {
    for (; !ends_.empty() && ends_.top().first <= ns; ends_.pop()) {
      PassTo(ends_.top().first);
      const uint32_t name = names_.extract(ends_.top().second).mapped();
      Open& open = open_[name];
      if (--open.depth == 0) AddTime(regions_[name].time_ns, path_ns_ - open.path_ns);
    }
  }

 private:
  struct Open {
    uint64_t depth = 0;
    int64_t path_ns = 0;
  };
  using End = std::pair<int64_t, uint64_t>;

  void PassTo(int64_t ns) {
    const int64_t before_ns = std::exchange(path_ns_, PathUntil(ns));
    if (!names_.empty()) AddTime(regions_[names_.rbegin()->second].own_ns, path_ns_ - before_ns);
  }

  int64_t PathUntil(int64_t ns) {
    const PathSegment* segment = nullptr;
    for (; (segment = segments_.Peek()) != nullptr && segment->end_ns <= ns; segments_.Pop()) {
      passed_ns_ += segment->end_ns - segment->begin_ns;
    }
    return passed_ns_ + (segment != nullptr ? std::max<int64_t>(ns - segment->begin_ns, 0) : 0);
  }

  ScratchList<PathSegment>::Reader segments_;
  PathRegions& regions_;
  std::map<uint64_t, uint32_t> names_;  // Of the open ranges, by their order.
  std::map<uint32_t, Open> open_;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
  uint64_t added_ = 0;
  int64_t passed_ns_ = 0;
  int64_t path_ns_ = 0;
};

PathWalk StartOfWalk(const Run& run, const Tracks& tracks) {
  const bool finished = std::ranges::all_of(run.ranks, &RankTrace::finished);
  PathWalk walk;
  std::pair<bool, int64_t> latest(false, kLongAgoNs);
  for (uint32_t index = 0; index < tracks.size(); ++index) {
    const Track& track = tracks[index];
    const std::pair end(finished && track.finalizes_ns, track.finalizes_ns.value_or(track.end_ns));
    if (track.IsEmpty() || track.is_helper || end <= latest) continue;
    latest = end;
    walk = {.track = index, .end_ns = end.second, .is_over = false};
  }
  return walk;
}

class PathFinder {
 public:
  PathFinder(const Job& job, Dependencies& found, Sequences& sequences)
      : job_(job),
        found_(found),
        sequences_(sequences),
        readers_(found.tracks.size()),
        by_rank_(job.run.ranks.size(), ScratchList<PathSegment>(found.store)) {}

  // Only the process that holds a track can follow the path along it, so the processes take turns.
  void Find() {
    for (PathWalk walk = StartOfWalk(job_.run, found_.tracks); !walk.is_over;) {
      const auto [next, segments] = job_.executor.From(job_.sharding.ProcessOfTrack(walk.track),
                                                       [&] { return Follow(walk); });
      for (const PathSegment& segment : segments) AddToSequences(segment);
      walk = next;
    }
    if (joined_) sequences_.path.Add(*joined_);
  }

  PathRegions RegionsOf(uint32_t shard) const {
    PathRegions totals;
    for (const uint32_t rank : job_.sharding.ranks[shard]) {
      if (by_rank_[rank].empty()) continue;
      RegionSweep sweep(by_rank_[rank], totals);
      for (const NamedSpan& range : found_.ranges[rank].Forwards()) sweep.Add(range);
      sweep.CloseUntil(kNeverNs);
    }
    return totals;
  }

 private:
  std::pair<PathWalk, std::vector<PathSegment>> Follow(PathWalk walk) {
    constexpr size_t kTurnSegments = 4096;
    std::vector<PathSegment> segments;
    while (!walk.is_over && segments.size() < kTurnSegments &&
           job_.executor.Holds(job_.sharding.shards, job_.sharding.shard_of_track[walk.track])) {
      const Track& track = found_.tracks[walk.track];
      const Wait* wait = LastWait(walk);
      const PathSegment segment{
          wait != nullptr ? wait->until_ns : track.started_ns.value_or(track.begin_ns), walk.end_ns,
          walk.track};
      if (segment.begin_ns < segment.end_ns) {
        segments.push_back(segment);
        found_.by_track[walk.track].path.Add(segment);
        if (!found_.ranges[track.rank].empty()) AddInScope(track.rank, segment);
      }
      walk =
          wait != nullptr ? PathWalk{wait->cause, wait->until_ns, walk.track, false} : PathWalk();
    }
    return {walk, std::move(segments)};
  }

  void AddInScope(uint32_t rank, const PathSegment& segment) {
    if (!found_.scope.Shows(rank)) return;
    std::vector<Interval> parts;
    found_.scope.Analysed(rank).ForParts(segment.begin_ns, segment.end_ns,
                                         [&](const Interval& part) { parts.push_back(part); });
    for (; !parts.empty(); parts.pop_back())
      by_rank_[rank].Add({parts.back().begin_ns, parts.back().end_ns, segment.track});
  }

  const Wait* LastWait(const PathWalk& walk) {
    auto& reader = readers_[walk.track];
    if (!reader) reader = found_.by_track[walk.track].waits.Backwards();
    const Wait* wait = nullptr;
    while ((wait = reader->Peek()) != nullptr &&
           std::pair(wait->until_ns, walk.track) >= std::pair(walk.end_ns, walk.from_track))
      reader->Pop();
    return wait;
  }

  void AddToSequences(const PathSegment& segment) {
    if (segment.end_ns - segment.begin_ns >= Sequences::kShortestSegmentNs) {
      if (joined_) sequences_.path.Add(*std::exchange(joined_, std::nullopt));
      sequences_.path.Add(segment);
    } else {
      joined_ =
          joined_ ? PathSegment{segment.begin_ns, joined_->end_ns, segment.track, true} : segment;
    }
  }

  const Job& job_;
  Dependencies& found_;
  Sequences& sequences_;
  std::vector<std::optional<ScratchList<Wait>::Reader>> readers_;  // By track.
  std::vector<ScratchList<PathSegment>> by_rank_;                  // Of the ranks that have ranges.
  std::optional<PathSegment> joined_;
};

}  // namespace

std::vector<CriticalPath::Region> FindCriticalPath(const Job& job, Dependencies& found,
                                                   Sequences& sequences) {
  PathFinder finder(job, found, sequences);
  finder.Find();
  PathRegions totals;
  job.ReduceShards([&](uint32_t shard) { return finder.RegionsOf(shard); },
                   [&](const PathRegions& own) {
                     for (const auto& [name, region] : own) {
                       AddTime(totals[name].time_ns, region.time_ns);
                       AddTime(totals[name].own_ns, region.own_ns);
                     }
                   });
  std::vector<CriticalPath::Region> regions;
  for (const auto& [name, total] : totals) {
    if (total.time_ns > 0)
      regions.push_back({job.run.catalog.text(name), total.time_ns, total.own_ns});
  }
  SortLongestFirst(regions);
  return regions;
}

}  // namespace libprof
