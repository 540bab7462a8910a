#include "merge/analyse/waits/cursor.h"

namespace libprof {

Cursor::Cursor(ReplayState& all, GroupState& group, uint32_t track)
    : now_ns_(all.found.tracks[track].begin_ns),
      has_samples_(!all.found.by_track[track].samples.empty()),
      history_(now_ns_, all.history_entries),
      all_(all),
      rows_(all.rows.ranks[all.found.tracks[track].rank]),
      group_(group),
      index_(track),
      track_(all.found.tracks[track]),
      observer_(all.observer_of(track)),
      path_(all.found.by_track[track].path.Backwards()),
      samples_(all.found.by_track[track].samples.Forwards()),
      reader_(all.job.run, all.found, track, group.context) {
  if (all.chart != nullptr && all.found.tracks.Main(track_.rank) == track)
    pen_.emplace(*all.chart, track_.rank);
  if (const PathSegment* first = path_.Peek()) path_turns_ns_ = first->begin_ns;
}

void Cursor::Refill() {
  next_slice_ = 0;
  if (!reader_.Read(slices_, group_.scratch)) return;
  int64_t previous_ns = slice_.end_ns;
  for (FlatSlice& slice : slices_) {
    slice.begin_ns = std::max(slice.begin_ns, previous_ns);
    slice.end_ns = previous_ns = std::max(slice.end_ns, previous_ns);
  }
  if (observer_) observer_->Add(slices_);
}

[[gnu::always_inline]] inline void Cursor::Load() {
  if (next_slice_ == slices_.size()) [[unlikely]] {
    Refill();
    if (slices_.empty()) {
      slice_ = {kNeverNs, kNeverNs};
      row_before_ = track_.is_stream ? rows_.idle : rows_.program;
      return;
    }
  }
  slice_ = slices_[next_slice_++];
  if (slice_.kind == FlatSlice::Kind::kWork) {
    row_ = rows_.first_kernel + slice_.symbol;
    row_before_ = rows_.idle;
  } else {
    row_ = rows_.of_sites[slice_.symbol];
    row_before_ = slice_.after_gap ? rows_.untraced : row_ + 1;
  }
}

// Gives `spend` each stretch up to `to_ns`: its row, its times, and whether it is inside a slice.
template <typename Spend>
[[gnu::always_inline]] inline void Cursor::Pass(int64_t to_ns, Spend spend) {
  int64_t now_ns = now_ns_;
  while (now_ns < to_ns) {
    while (now_ns >= slice_.end_ns) Load();
    if (now_ns < slice_.begin_ns) {
      const int64_t end_ns = std::min(to_ns, slice_.begin_ns);
      spend(row_before_, std::exchange(now_ns, end_ns), end_ns, std::false_type());
    }
    if (const int64_t end_ns = std::min(to_ns, slice_.end_ns); now_ns < end_ns)
      spend(row_, std::exchange(now_ns, end_ns), end_ns, std::true_type());
  }
  now_ns_ = now_ns;
}

void Cursor::Advance(int64_t to_ns) {
  RowTimes* const times = all_.row_times.data();
  const uint32_t* const locations = all_.rows.locations.data();
  Pass(to_ns, [&](uint32_t row, int64_t begin_ns, int64_t end_ns, auto inside) {
    AddTime(times[row].own_ns, end_ns - begin_ns);
    if (on_path_) times[row].critical_ns += end_ns - begin_ns;
    history_.Add({end_ns, row, locations[row]});
    if (!inside && slice_.after_gap) [[unlikely]] {
      all_.track_times[index_].untraced_ns += end_ns - begin_ns;
    } else if (pen_) {
      pen_->Add(begin_ns, end_ns, inside ? TimeChart::State::kMpi : TimeChart::State::kCompute);
    }
    if (!inside && has_samples_) TakeSamples(row, begin_ns, end_ns);
  });
}

// A worker goes on while its main thread is in a call or waits, and that time has no row of its
// own.
void Cursor::TakeSamples(uint32_t row, int64_t begin_ns, int64_t end_ns) {
  // In a pause the user did not want them.
  const bool is_wanted = row != rows_.untraced || all_.job.run.ranks[track_.rank].dropped;
  for (const TrackSample* sample = nullptr;
       (sample = samples_.Peek()) != nullptr && sample->at_ns <= end_ns; samples_.Pop()) {
    if (sample->at_ns > begin_ns) {
      if (is_wanted) group_.samples.Add(row, *sample, all_.stack_kinds[sample->stack], on_path_);
    } else if (sample->role == ThreadRole::kWorker) {
      group_.samples.Add(rows_.program, *sample, all_.stack_kinds[sample->stack], false);
    }
  }
}

void Cursor::TurnPath() {
  Advance(std::min(path_turns_ns_, track_.end_ns));
  on_path_ = !on_path_;
  if (!on_path_) path_.Pop();
  const PathSegment* segment = path_.Peek();
  path_turns_ns_ = segment == nullptr ? kNeverNs : on_path_ ? segment->end_ns : segment->begin_ns;
}

// A track is brought into its own wait if another's wait for it ends no later, as with coarse or
// misaligned clocks. That time is then taken back.
void Cursor::Enter(const Wait& wait) {
  PassPathBefore(wait.until_ns);
  Advance(wait.begin_ns);
  if (now_ns_ <= slice_.begin_ns) return;
  const int64_t ns = std::min(wait.until_ns, now_ns_) - std::max(wait.begin_ns, slice_.begin_ns);
  if (ns <= 0) return;
  RowTimes& times = all_.row_times[row_];
  times.own_ns -= std::min(ns, times.own_ns);
  AddTime(times.wait_ns, ns);
}

void Cursor::Leave(const Wait& wait, std::span<const Blamer::Share> shares) {
  constexpr size_t kMaxKeptShares = 4;  // The largest stand for all.
  const int64_t length_ns = wait.until_ns - now_ns_;
  if (length_ns <= 0) return;
  shares = shares.first(std::min(shares.size(), kMaxKeptShares));
  double total = 0;
  for (const Blamer::Share& share : shares) total += static_cast<double>(share.ns);
  int64_t end_ns = now_ns_;
  for (const Blamer::Share& share : shares.first(shares.size() - 1)) {
    end_ns += static_cast<int64_t>(static_cast<double>(length_ns) * static_cast<double>(share.ns) /
                                   total);
    history_.Add({std::min(end_ns, wait.until_ns), share.row, share.location});
  }
  history_.Add({wait.until_ns, shares.back().row, shares.back().location});
  if (pen_) pen_->Add(now_ns_, wait.until_ns, TimeChart::State::kWaiting);
  Pass(wait.until_ns, [&](uint32_t row, int64_t from_ns, int64_t to_ns, auto inside) {
    if (inside) AddTime(all_.row_times[row].wait_ns, to_ns - from_ns);
  });
}

void Cursor::Finish() {
  PassPathBefore(kNeverNs);
  Advance(track_.end_ns);
  while (slice_.end_ns != kNeverNs) Load();
  // Unless it has finished with MPI, or is in a call that never ends, it goes on past its last
  // event.
  const RankTrace& rank = all_.job.run.ranks[track_.rank];
  const bool stops = track_.thread && (rank.finished || rank.threads[*track_.thread].open_call);
  if (has_samples_) TakeSamples(rows_.program, track_.end_ns, stops ? track_.end_ns : kNeverNs);
  if (observer_) observer_->Finish();
  if (pen_) pen_->Flush();
}

}  // namespace libprof
