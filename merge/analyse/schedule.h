// What a prediction replays: each track's time, and what tied it to the others'.
//
// Its size is bounded. Of a long run it holds only some windows of time, which are chosen before
// the run is read.
#pragma once

#include <bit>

#include "merge/analyse/scope.h"
#include "merge/model/edges.h"

namespace libprof {

// One end of a dependency. The tracks that leave a link cannot go on until all that enter it have.
struct LinkEnd {
  // For one moment of one track, this is their order.
  enum class Role : uint8_t { kLeavesWait, kEnters, kLeaves };

  int64_t at_ns = 0;
  uint32_t track = 0;
  uint32_t link = 0;
  Role role = Role::kEnters;
  WaitKind kind = WaitKind::kLateSender;
  uint32_t hops = 0;  // How many messages it takes, one after the other.
};

// Of a collective, by the usual trees.
inline uint32_t HopsAmong(size_t members) {
  return static_cast<uint32_t>(std::bit_width(members - 1));
}

// The links that one shard finds. It keeps those that lie in a window.
class alignas(64) LinkLog {
 public:
  explicit LinkLog(const Intervals& windows) : windows_(windows) {}

  // One that did not wait has no length, or less.
  void Add(const Wait& wait) {
    if (!Begin(std::max(wait.begin_ns, wait.until_ns))) return;
    Enter(wait.cause, wait.until_ns);
    Leave(wait, IsBetweenRanks(wait.kind) ? 1 : 0);
  }

  // For a link among many: false if it is not to be kept. Its ends follow.
  bool Begin(int64_t at_ns) {
    ++all_links_;
    if (at_ns < same_.begin_ns || at_ns > same_.end_ns) [[unlikely]]
      LookUp(at_ns);
    links_ += is_in_window_ ? 1 : 0;
    return is_in_window_;
  }
  void Enter(uint32_t track, int64_t at_ns) { ends_.push_back({at_ns, track, links_ - 1}); }
  void Leave(const Wait& wait, uint32_t hops) {
    using enum LinkEnd::Role;
    ends_.push_back({std::max(wait.begin_ns, wait.until_ns), wait.track, links_ - 1,
                     wait.until_ns > wait.begin_ns ? kLeavesWait : kLeaves, wait.kind, hops});
  }

 private:
  friend struct Schedule;

  void LookUp(int64_t at_ns);

  const Intervals& windows_;
  Interval same_{0, -1};  // Around the last look-up: wholly in a window, or in none.
  bool is_in_window_ = false;
  uint32_t links_ = 0;
  uint64_t all_links_ = 0;
  std::vector<LinkEnd> ends_;
};

// One track's time in one window, with no holes.
struct TrackWindow {
  static constexpr uint32_t kWaiting = ~uint32_t{0};

  struct Span {
    int64_t end_ns = 0;
    uint32_t row = 0;  // Of the Profile, or kWaiting.
    bool is_in_polls = false;
  };

  uint32_t window = 0;
  uint32_t track = 0;
  int64_t begin_ns = 0;
  std::vector<Span> spans;
};
LIBPROF_PACK(TrackWindow, window, track, begin_ns, spans)

// Is given all of one track's time in order, and keeps what lies in the windows from some time on.
class TrackWindowWriter {
 public:
  TrackWindowWriter(const Intervals& windows, uint32_t track, int64_t from_ns)
      : windows_(windows), track_(track), from_ns_(from_ns) {}

  void Add(int64_t begin_ns, int64_t end_ns, uint32_t row, bool is_in_polls = false) {
    if (end_ns > next_ns_) Keep(begin_ns, {end_ns, row, is_in_polls});
  }
  std::vector<TrackWindow> Finish() { return std::move(track_windows_); }

 private:
  void Keep(int64_t begin_ns, const TrackWindow::Span& span);
  void Append(const Interval& part, TrackWindow::Span span);

  const Intervals& windows_;
  const uint32_t track_;
  const int64_t from_ns_;
  uint32_t window_ = 0;
  int64_t next_ns_ = kLongAgoNs;  // Nothing before this is kept.
  std::vector<TrackWindow> track_windows_;
};

struct Schedule {
  // All the analysed time, if the traces are small enough. Otherwise some windows, which are spread
  // over both its time and its events.
  static Schedule Plan(const Run& run, const Scope& scope);

  // The leader gets all shards'.
  void GatherLinks(const Job& job, std::vector<LinkLog>& logs);

  Intervals windows;
  bool is_sample = false;
  std::vector<TrackWindow> track_windows;
  std::vector<LinkEnd> ends;
  uint32_t links = 0;
  uint64_t all_links = 0;  // Of the whole run.
};

}  // namespace libprof
