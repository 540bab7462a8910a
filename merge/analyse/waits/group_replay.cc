#include "merge/analyse/waits/group_replay.h"

#include <cstring>

#include "merge/base/numbers.h"

namespace libprof {
namespace {

constexpr size_t kMessageEntries = sizeof(CauseMessage) / sizeof(History::Entry);
static_assert(sizeof(CauseMessage) % sizeof(History::Entry) == 0);

bool IsEarlier(const Wait& one, const Wait& other) {
  return one.until_ns != other.until_ns ? one.until_ns < other.until_ns : one.track < other.track;
}

bool IsSame(const Wait* one, const Wait& other) {
  return one != nullptr && one->until_ns == other.until_ns && one->track == other.track;
}

uint64_t PairOf(const Wait& wait) {
  return uint64_t{std::min(wait.track, wait.cause)} << 32 | std::max(wait.track, wait.cause);
}

// Of a robin_map, whose look-up is much faster than its insertion of what is there already.
template <typename Map>
auto& EntryOf(Map& map, const typename Map::key_type& key, const typename Map::mapped_type& first) {
  auto entry = map.find(key);
  if (entry == map.end()) [[unlikely]]
    entry = map.emplace(key, first).first;
  return entry.value();
}

}  // namespace

CauseMessage GroupReplay::Mirror::Next() const {
  CauseMessage message;
  std::memcpy(static_cast<void*>(&message), &messages[next], sizeof message);
  return message;
}

GroupReplay::GroupReplay(ReplayState& all, ReplayShuffles& shuffles, uint32_t group)
    : all_(all),
      shuffles_(shuffles),
      group_(group),
      has_others_(all.job.sharding.groups.size() > 1),
      shared_{ReadContext(all.job.run.catalog, &all.job.executor.progress())},
      splitter_(all.rows) {
  const Tracks& tracks = all.found.tracks;
  for (uint32_t track = 0; track < tracks.size(); ++track) {
    local_.push_back(static_cast<uint32_t>(tracks_.size()));
    groups_.push_back(all.job.sharding.GroupOfTrack(track));
    ranks_.push_back(tracks[track].rank);
    ends_ns_.push_back(tracks[track].IsEmpty() ? kLongAgoNs : tracks[track].end_ns);
    if (groups_.back() != group) continue;
    tracks_.push_back({.has_finished = tracks[track].IsEmpty(),
                       .track = track,
                       .rank = tracks[track].rank,
                       .reader = all.found.by_track[track].waits.Forwards()});
  }
}

// A collective's waits are sent even within a group. All groups then take them up in the same
// round, where otherwise the cause's group would run ahead, and the groups would work by turns.
inline bool GroupReplay::IsSent(const Wait& wait) const {
  return has_others_ && (wait.group != 0 || groups_[wait.track] != groups_[wait.cause]);
}

inline Cursor& GroupReplay::CursorOf(TrackState& state) {
  if (!state.cursor) [[unlikely]]
    state.cursor = std::make_unique<Cursor>(all_, shared_, state.track);
  return *state.cursor;
}

// Where the clocks are off, a wait may seem to end after its track has, or its cause.
void GroupReplay::BeginEpoch(int64_t end_ns) {
  std::erase_if(mirrors_, [&](const auto& mirror) { return HasEndedBy(mirror.first, end_ns_); });
  end_ns_ = end_ns;
  for (TrackState& state : tracks_) {
    state.waits.clear();
    if (state.has_finished) state.waits.shrink_to_fit();
    state.next = 0;
    for (const Wait* wait = nullptr;
         (wait = state.reader.Peek()) != nullptr && wait->until_ns < end_ns; state.reader.Pop()) {
      if (!HasEndedBy(state.track, wait->until_ns)) state.waits.push_back(*wait);
    }
    state.own_count = state.waits.size();
  }
  for (const TrackState& state : tracks_) {
    for (const Wait& wait : std::span(state.waits).first(state.own_count)) {
      if (HasEndedBy(wait.cause, wait.until_ns)) continue;
      const uint32_t owner = groups_[wait.cause];
      (owner == group_ ? StateOf(wait.cause).waits : shuffles_.waits.Outbox(group_, owner))
          .push_back(wait);
    }
  }
}

// Sorts a track's waits by their ends. They arrive as one sorted run from each waiter, so this is a
// natural merge sort.
void GroupReplay::Sort(TrackState& state) {
  std::vector<Wait>& waits = state.waits;
  run_ends_.clear();
  for (size_t at = std::max<size_t>(state.own_count, 1); at < waits.size(); ++at) {
    if (IsEarlier(waits[at], waits[at - 1])) run_ends_.push_back(at);
  }
  if (run_ends_.empty()) return;
  run_ends_.push_back(waits.size());
  if (sort_buffer_.size() < waits.size()) sort_buffer_.resize(waits.size());
  Wait* from = waits.data();
  Wait* to = sort_buffer_.data();
  for (; run_ends_.size() > 1; std::swap(from, to)) {
    size_t begin = 0;
    for (size_t run = 0; run < run_ends_.size(); run += 2) {
      const size_t middle = run_ends_[run];
      const size_t end = run_ends_[std::min(run + 1, run_ends_.size() - 1)];
      std::merge(from + begin, from + middle, from + middle, from + end, to + begin,
                 [](const Wait& one, const Wait& other) { return IsEarlier(one, other); });
      run_ends_[run / 2] = begin = end;
    }
    run_ends_.resize((run_ends_.size() + 1) / 2);
  }
  if (from != waits.data()) std::copy_n(from, waits.size(), waits.data());
}

void GroupReplay::FirstRound() {
  shuffles_.waits.Receive(group_,
                          [&](const Wait& wait) { StateOf(wait.cause).waits.push_back(wait); });
  for (TrackState& state : tracks_) Sort(state);
  for (size_t at = tracks_.size(); at-- != 0;) Wake(tracks_[at]);
  RunReady();
}

void GroupReplay::NextRound() {
  for (std::span<const History::Entry> rest : shuffles_.histories.Inbox(group_)) {
    while (!rest.empty()) {
      CauseMessage message;
      std::memcpy(static_cast<void*>(&message), rest.data(), sizeof message);
      auto found = mirrors_.find(message.cause);
      if (found == mirrors_.end())
        found = mirrors_.emplace(message.cause, Mirror{History(0, all_.history_entries)}).first;
      Mirror& mirror = found->second;
      if (mirror.messages.empty()) Wake(StateOf(message.waiter));
      const auto whole = rest.first(kMessageEntries + message.entries);
      mirror.messages.insert(mirror.messages.end(), whole.begin(), whole.end());
      rest = rest.subspan(whole.size());
    }
  }
  RunReady();
}

inline void GroupReplay::Wake(TrackState& state) {
  if (!std::exchange(state.is_ready, true)) ready_.push_back(&state);
}

// Lets a track go on after another track has settled its next wait for it.
inline void GroupReplay::Release(TrackState& state) {
  if (state.Next() != nullptr) return Wake(state);
  FinishIfEnded(state);
}

void GroupReplay::RunReady() {
  while (!ready_.empty()) {
    TrackState& state = *ready_.back();
    ready_.pop_back();
    Run(state);
    state.is_ready = false;
  }
}

inline void GroupReplay::Run(TrackState& state) {
  for (const Wait* wait = nullptr; (wait = state.Next()) != nullptr; ++state.next) {
    if (wait->track == state.track) {
      if (!TakeOwn(state, *wait)) return;
    } else if (IsSent(*wait)) {
      Send(state, *wait);
    } else {
      TrackState& waiter = StateOf(wait->track);
      if (!IsSame(waiter.Next(), *wait)) return;
      SettleHere(waiter, state, *wait);
      ++waiter.next;
      Release(waiter);
    }
  }
  FinishIfEnded(state);
}

// Settles one of the track's own waits. Returns false if the cause has not come that far yet.
inline bool GroupReplay::TakeOwn(TrackState& state, const Wait& wait) {
  if (HasEndedBy(wait.cause, wait.until_ns)) {
    CursorOf(state).Enter(wait);
    Charge(wait, state, {});
    return true;
  }
  if (IsSent(wait)) return SettleFromMirror(state, wait);
  TrackState& cause = StateOf(wait.cause);
  if (!IsSame(cause.Next(), wait)) return false;
  SettleHere(state, cause, wait);
  ++cause.next;
  Release(cause);
  return true;
}

// Notes that the wait has synchronised its two tracks, and returns when they last synchronised
// before it.
inline int64_t GroupReplay::NoteSync(const Wait& wait, const SyncPoints& waiter,
                                     const SyncPoints& cause) {
  if (!IsBetweenRanks(wait.kind)) return wait.begin_ns;
  return std::max(std::exchange(EntryOf(synced_ns_, PairOf(wait), kLongAgoNs), wait.until_ns),
                  waiter.LastWith(cause));
}

void GroupReplay::SettleHere(TrackState& waiter, TrackState& cause, const Wait& wait) {
  Cursor& early = CursorOf(waiter);
  Cursor& late = CursorOf(cause);
  early.Enter(wait);
  late.PassPathBefore(wait.until_ns);
  late.Advance(wait.until_ns);
  const int64_t since_ns = NoteSync(wait, early.sync_points(), late.sync_points());
  if (wait.group != 0) {
    early.sync_points().Note(wait.group, wait.until_ns);
    late.sync_points().Note(wait.group, wait.until_ns);
  }
  Charge(wait, waiter,
         splitter_.Split(wait.Length(), early.participant(), late.participant(), since_ns));
}

void GroupReplay::Send(TrackState& cause, const Wait& wait) {
  Cursor& late = CursorOf(cause);
  late.PassPathBefore(wait.until_ns);
  late.Advance(wait.until_ns);
  const History& history = late.participant().history;
  const uint32_t to = groups_[wait.track];
  cause.sent.resize(all_.job.sharding.groups.size());
  const size_t first =
      std::max(std::exchange(cause.sent[to], history.count() - 1), history.FirstKept());
  const CauseMessage message{wait.cause,      wait.track,    history.count() - first,
                             history.count(), wait.until_ns, late.sync_points()};
  std::vector<History::Entry>& outbox = shuffles_.histories.Outbox(group_, to);
  outbox.resize(outbox.size() + kMessageEntries);
  std::memcpy(static_cast<void*>(&outbox[outbox.size() - kMessageEntries]), &message,
              sizeof message);
  for (size_t nth = first; nth < history.count(); ++nth) outbox.push_back(history[nth]);
  if (wait.group != 0) late.sync_points().Note(wait.group, wait.until_ns);
  // A waiter in this group has yet to read the previous time, and will note the new one itself.
  if (to != group_ && IsBetweenRanks(wait.kind)) synced_ns_[PairOf(wait)] = wait.until_ns;
}

bool GroupReplay::SettleFromMirror(TrackState& waiter, const Wait& wait) {
  const auto found = mirrors_.find(wait.cause);
  if (found == mirrors_.end() || found->second.messages.empty()) return false;
  Mirror& mirror = found->second;
  const CauseMessage message = mirror.Next();
  if (message.waiter != wait.track || message.until_ns != wait.until_ns) return false;
  mirror.history.CatchUp(
      message.count,
      std::span(mirror.messages).subspan(mirror.next + kMessageEntries, message.entries));
  mirror.next += kMessageEntries + message.entries;
  if (mirror.next == mirror.messages.size()) {
    mirror.messages.clear();
    mirror.next = 0;
  } else {
    Wake(StateOf(mirror.Next().waiter));
  }
  Cursor& early = CursorOf(waiter);
  early.Enter(wait);
  const int64_t since_ns = NoteSync(wait, early.sync_points(), message.sync_points);
  if (wait.group != 0) early.sync_points().Note(wait.group, wait.until_ns);
  Charge(wait, waiter,
         splitter_.Split(wait.Length(), early.participant(),
                         {all_.rows.ranks[ranks_[wait.cause]], mirror.history}, since_ns));
  return true;
}

void GroupReplay::Charge(const Wait& wait, TrackState& waiter,
                         std::span<const BlameSplitter::Share> shares) {
  const uint32_t cause_rank = ranks_[wait.cause];
  // Where the clocks are off, the cause may seem not to have begun. Its untraced time then gets the
  // blame.
  BlameSplitter::Share whole;
  if (shares.empty()) [[unlikely]] {
    const uint32_t row = all_.rows.ranks[cause_rank].untraced;
    whole = {row, all_.rows.locations[row], wait.Length()};
    shares = {&whole, 1};
  }
  waiter.cursor->Leave(wait, shares);
  if (wait.kind == WaitKind::kIdleStream) return;
  const Scope& scope = all_.found.scope;
  const int64_t ns = scope.AnalysesAllTime()
                         ? wait.Length()
                         : scope.Analysed(waiter.rank).Overlap(wait.begin_ns, wait.until_ns);
  const bool on_gpu = wait.kind == WaitKind::kGpu;
  TrackTimes& times = all_.track_times[wait.track];
  (on_gpu ? times.gpu_wait_ns : times.wait_ns) += ns;
  if (wait.kind == WaitKind::kFinalize) times.released_ns = wait.until_ns;
  if (ns == 0 || !scope.Shows(waiter.rank)) return;
  // A master that waits has no task to hand out, and that is nobody's fault.
  if (all_.rows.ranks[waiter.rank].is_master && !on_gpu) shares = {};
  for (const BlameSplitter::Share& share : shares) {
    GroupResults::Caused& caused = EntryOf(caused_, share.row, {});
    AddTime(on_gpu ? caused.gpu_ns : caused.ns,
            ns == wait.Length() ? share.ns : Scaled(share.ns, Ratio(ns, wait.Length())));
  }
  const uint64_t key =
      (uint64_t{waiter.rank} << 29 | cause_rank) << 3 | static_cast<uint8_t>(wait.kind);
  WaitTotal& total = EntryOf(totals_, key, {wait.kind, waiter.rank, cause_rank});
  ++total.count;
  AddTime(total.time_ns, ns);
}

// A cursor is freed as soon as its track has ended, since a program may have thousands of short
// threads.
void GroupReplay::FinishIfEnded(TrackState& state) {
  if (state.has_finished || !HasEndedBy(state.track, end_ns_)) return;
  CursorOf(state).Finish();
  state.cursor.reset();
  state.has_finished = true;
}

GroupResults GroupReplay::Finish() {
  GroupResults results{.caused = {caused_.begin(), caused_.end()},
                       .samples = std::move(shared_.samples),
                       .track_windows = std::move(shared_.track_windows)};
  for (const auto& [key, total] : totals_) results.waits.push_back(total);
  for (const TrackState& state : tracks_)
    results.tracks.emplace_back(state.track, all_.track_times[state.track]);
  const Sharding& sharding = all_.job.sharding;
  for (uint32_t rank = 0; rank < all_.rows.ranks.size(); ++rank) {
    if (sharding.group_of_shard[sharding.shard_of_rank[rank]] != group_) continue;
    const RowIndex::Rank& rows = all_.rows.ranks[rank];
    for (uint32_t row = rows.first; rows.Has(row); ++row)
      results.rows.emplace_back(row, all_.row_times[row]);
  }
  return results;
}

}  // namespace libprof
