#include "merge/analyse/waits/cursor.h"

namespace libprof {

Cursor::Cursor(ReplayState& all, GroupState& group, uint32_t track)
    : now_ns_(all.found.tracks[track].begin_ns),
      has_samples_(!all.found.by_track[track].samples.empty()),
      history_(now_ns_, all.history_entries),
      track_window_writer_(all.found.schedule.windows, track,
                           all.found.tracks[track].started_ns.value_or(kLongAgoNs)),
      scope_(all.found.scope.AnalysesAllTime()
                 ? nullptr
                 : &all.found.scope.Analysed(all.found.tracks[track].rank)),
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
    chart_writer_.emplace(*all.chart, track_.rank);
  if (const PathSegment* first = path_.Peek()) path_toggles_ns_ = first->begin_ns;
}

// A sleep between polls is a part of the communication, also where it is no waiting.
void Cursor::AbsorbSleeps() {
  const FlatSlice* last = &slice_;
  for (FlatSlice& slice : slices_) {
    if (last->found_nothing && slice.kind == FlatSlice::Kind::kPolls && !slice.after_gap &&
        all_.found.sleeping_polls.contains({index_, slice.symbol})) {
      all_.track_times[index_].between_polls_ns +=
          scope_ != nullptr ? scope_->Overlap(last->end_ns, slice.begin_ns)
                            : slice.begin_ns - last->end_ns;
      slice.begin_ns = last->end_ns;
    }
    last = &slice;
  }
}

void Cursor::Refill() {
  next_slice_ = 0;
  if (!reader_.Read(slices_, group_.scratch)) return;
  int64_t previous_ns = slice_.end_ns;
  for (FlatSlice& slice : slices_) {
    slice.begin_ns = std::max(slice.begin_ns, previous_ns);
    slice.end_ns = previous_ns = std::max(slice.end_ns, previous_ns);
  }
  if (!all_.found.sleeping_polls.empty()) AbsorbSleeps();
  if (observer_) observer_->Add(slices_);
}

[[gnu::always_inline]] inline void Cursor::Load() {
  if (next_slice_ == slices_.size()) [[unlikely]] {
    Refill();
    if (slices_.empty()) {
      slice_ = {kNeverNs, kNeverNs};
      before_ns_ = 0;
      row_before_ = track_.is_stream ? rows_.idle : rows_.program;
      return;
    }
  }
  const FlatSlice last = std::exchange(slice_, slices_[next_slice_++]);
  if (slice_.kind == FlatSlice::Kind::kWork) {
    row_ = rows_.first_kernel + slice_.symbol;
    row_before_ = rows_.idle;
  } else {
    const uint32_t last_row = std::exchange(row_, rows_.of_sites[slice_.symbol]);
    is_in_polls_ = slice_.kind == FlatSlice::Kind::kPolls && last.kind == slice_.kind;
    if (slice_.after_gap || last.end_ns == kLongAgoNs) [[unlikely]] {
      row_before_ = slice_.after_gap ? rows_.untraced : row_ + 1;
      before_ns_ = 0;
      return;
    }
    row_before_ = all_.rows.RowBetween(last_row, row_);
    before_ns_ = slice_.begin_ns - last.end_ns;
    if (scope_ != nullptr)
      before_ns_ -= all_.found.scope.pauses().of_any.Overlap(last.end_ns, slice_.begin_ns);
    if (scope_ == nullptr || scope_->Has(last.end_ns))
      all_.row_times[row_before_].passes.Add(before_ns_);
  }
}

template <typename Spend>
[[gnu::always_inline]] inline void Cursor::InScope(int64_t begin_ns, int64_t end_ns,
                                                   Spend spend) const {
  if (scope_ == nullptr) [[likely]]
    return spend(begin_ns, end_ns);
  scope_->ForParts(begin_ns, end_ns,
                   [&](const Interval& part) { spend(part.begin_ns, part.end_ns); });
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

[[gnu::always_inline]] inline void Cursor::ChargeOwn(uint32_t row, int64_t begin_ns, int64_t end_ns,
                                                     bool is_inside) {
  RowTimes& times = all_.row_times[row];
  AddTime(times.own_ns, end_ns - begin_ns);
  if (on_path_) times.critical_ns += end_ns - begin_ns;
  if (!is_inside && slice_.after_gap) [[unlikely]] {
    all_.track_times[index_].untraced_ns += end_ns - begin_ns;
    return;
  }
  if (!is_inside) outside_ns_ += end_ns - begin_ns;
  if (chart_writer_)
    chart_writer_->Add(begin_ns, end_ns,
                       is_inside ? TimeChart::State::kMpi : TimeChart::State::kCompute);
}

void Cursor::Advance(int64_t to_ns) {
  const uint32_t* const locations = all_.rows.locations.data();
  const int64_t finalizes_ns = track_.finalizes_ns.value_or(kNeverNs);
  Pass(to_ns, [&](uint32_t row, int64_t begin_ns, int64_t end_ns, auto inside) {
    history_.Add({end_ns, row, locations[row]});
    if (begin_ns < finalizes_ns) track_window_writer_.Add(begin_ns, end_ns, row, is_in_polls_);
    InScope(begin_ns, end_ns,
            [&](int64_t from_ns, int64_t until_ns) { ChargeOwn(row, from_ns, until_ns, inside); });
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
    if (scope_ != nullptr && !scope_->Has(sample->at_ns)) continue;
    const uint32_t kind = all_.stack_kinds[sample->stack];
    const bool is_shown = all_.found.scope.Shows(track_.rank);
    if (sample->at_ns > begin_ns) {
      if (is_wanted)
        group_.samples.Add({row, LengthClass(before_ns_), kind, on_path_, is_shown}, *sample);
    } else if (sample->role == ThreadRole::kWorker) {
      group_.samples.Add({rows_.program, 0, kind, false, is_shown}, *sample);
    }
  }
}

void Cursor::TogglePath() {
  Advance(std::min(path_toggles_ns_, track_.end_ns));
  on_path_ = !on_path_;
  if (!on_path_) path_.Pop();
  const PathSegment* segment = path_.Peek();
  path_toggles_ns_ = segment == nullptr ? kNeverNs : on_path_ ? segment->end_ns : segment->begin_ns;
}

// A track is brought into its own wait if another's wait for it ends no later, as with coarse or
// misaligned clocks. That time is then taken back.
void Cursor::Enter(const Wait& wait) {
  PassPathBefore(wait.until_ns);
  Advance(wait.begin_ns);
  if (now_ns_ <= slice_.begin_ns) return;
  InScope(std::max(wait.begin_ns, slice_.begin_ns), std::min(wait.until_ns, now_ns_),
          [&](int64_t from_ns, int64_t to_ns) {
            if (to_ns <= from_ns) return;
            RowTimes& times = all_.row_times[row_];
            times.own_ns -= std::min(to_ns - from_ns, times.own_ns);
            AddTime(times.wait_ns, to_ns - from_ns);
          });
}

void Cursor::Leave(const Wait& wait, std::span<const BlameSplitter::Share> shares) {
  constexpr size_t kMaxKeptShares = 4;  // The largest stand for all.
  const int64_t length_ns = wait.until_ns - now_ns_;
  if (length_ns <= 0) return;
  shares = shares.first(std::min(shares.size(), kMaxKeptShares));
  double total = 0;
  for (const BlameSplitter::Share& share : shares) total += static_cast<double>(share.ns);
  int64_t end_ns = now_ns_;
  for (const BlameSplitter::Share& share : shares.first(shares.size() - 1)) {
    end_ns += static_cast<int64_t>(static_cast<double>(length_ns) * static_cast<double>(share.ns) /
                                   total);
    history_.Add({std::min(end_ns, wait.until_ns), share.row, share.location});
  }
  history_.Add({wait.until_ns, shares.back().row, shares.back().location});
  track_window_writer_.Add(now_ns_, wait.until_ns, TrackWindow::kWaiting);
  const bool is_in_mpi = wait.kind < WaitKind::kNccl;
  Pass(wait.until_ns, [&](uint32_t row, int64_t begin_ns, int64_t until_ns, auto inside) {
    InScope(begin_ns, until_ns, [&](int64_t from_ns, int64_t to_ns) {
      if (chart_writer_) chart_writer_->Add(from_ns, to_ns, TimeChart::State::kWaiting);
      if (inside || is_in_mpi)
        AddTime(all_.row_times[inside ? row : row_].wait_ns, to_ns - from_ns);
      if (!inside && is_in_mpi) all_.track_times[index_].between_polls_ns += to_ns - from_ns;
    });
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
  all_.track_times[index_].outside_ns = outside_ns_;
  if (observer_) observer_->Finish();
  if (chart_writer_) chart_writer_->Flush();
  std::ranges::move(track_window_writer_.Finish(), std::back_inserter(group_.track_windows));
}

}  // namespace libprof
