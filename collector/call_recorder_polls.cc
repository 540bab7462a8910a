// How CallRecorder folds polls that found nothing into runs. A run is kept in the buffer's header
// until another call ends it.

#include "collector/call_recorder.h"
#include "collector/clock.h"

namespace libprof {

// Estimates when the last poll began, if it was untimed. A blind poll advances last_ticks_ by only
// one tick, so the blind polls are spread out here at the pace that was last measured.
uint64_t CallRecorder::LastPollBegin() const noexcept {
  const uint64_t blind = spin_.is_blind ? last_ticks_ - spin_.read_ticks : 0;
  return last_ticks_ - 1 + (blind != 0 ? std::max(timer_.TimeOf(blind), blind) - blind : 0);
}

// Estimates the begin of a blind poll that turned out to need its times. The time that the earlier
// polls' pace does not explain is given to this poll, unless that time is long. A long time is more
// likely the program's, since only polls that end quickly are blind.
uint64_t CallRecorder::EstimateBegin(uint64_t begin_ticks, uint64_t end_ticks) const noexcept {
  if (!polling_ || !spin_.is_blind || begin_ticks != last_ticks_) return begin_ticks;
  const uint64_t usual = end_ticks - std::min(spin_.ticks, end_ticks - begin_ticks);
  const uint64_t paced = std::max(LastPollBegin() + timer_.TimeOf(1), begin_ticks);
  return paced < usual && usual - paced <= PollTimer::kMediumTicks ? paced : usual;
}

// The last poll may have gone untimed, and then its end can be estimated only now.
void CallRecorder::SettleLastPoll(const Call& next) noexcept {
  if (!polling_ || next.begin_ticks < last_ticks_ ||
      std::exchange(settled_ticks_, next.begin_ticks) == next.begin_ticks)
    return;
  if (last_ticks_ == timed_end_) return timer_.NoteGap(next.begin_ticks - last_ticks_);
  const uint64_t begin_ticks = std::min(LastPollBegin(), next.begin_ticks);
  const uint64_t more = timer_.Apportion(next.begin_ticks - begin_ticks);
  spin_.count->ticks += more;
  last_ticks_ = timed_end_ = std::min(begin_ticks + spin_.ticks + more, next.begin_ticks);
  spin_.read_ticks = last_ticks_;
  buffer_.header.polls.end_ticks = last_ticks_;
}

void CallRecorder::AddTimedPoll(const Call& call, uint64_t subject, uint64_t index) noexcept {
  const uint64_t duration = call.end_ticks - call.begin_ticks;
  if (duration <= PollTimer::kShortTicks) poll_ticks_[index] = duration;
  CountPoll(buffer_.header.polls.counts[index], timed_end_ = call.end_ticks, duration);
  Spin(call, subject, index, call.end_ticks);
  // An OverheadMeter does not see those that spin, each of which costs about as much as a read of
  // the clock.
  if (const uint64_t untimed = timer_.TakeSkipped())
    file_.AddOverhead(untimed * Clock::read_ticks());
}

bool CallRecorder::TryAddPoll(const Call& call, uint64_t subject) noexcept {
  const KnownPoll& known = KnownPollOf(subject);
  if (known.subject != subject || known.run != run_) return false;
  SettleLastPoll(call);
  const uint64_t interval = call.begin_ticks - last_ticks_;
  if (interval > kMaxPollGapTicks) return false;
  const uint64_t duration = call.end_ticks - call.begin_ticks;
  timer_.NoteTimed(duration);
  if (std::max(interval, duration) <= PollTimer::kShortTicks) timer_.Schedule(call.end_ticks);
  AddTimedPoll(call, subject, known.index);
  return true;
}

void CallRecorder::BeginPoll(const Call& call) {
  SettleLastPoll(call);
  if (call.begin_ticks - last_ticks_ > kMaxPollGapTicks) EndPolls();
  if (!HasRoom()) EndChunk();
}

Polled* CallRecorder::AddPoll(const Call& call, const ShapeId& shape, uint64_t subject) noexcept {
  if (call.begin_ticks < last_ticks_) {
    EndPolls();
    AddCall(call, shape);
    return nullptr;
  }
  PollRun& run = buffer_.header.polls;
  uint64_t index = 0;
  while (polling_ && index < run.shapes && run.counts[index].shape != shape.id) ++index;
  if (index == PollRun::kMaxShapes) EndPolls();
  if (!polling_) {
    run.base_ticks = last_ticks_;
    run.begin_ticks = call.begin_ticks;
    run.shapes = index = 0;
    buffer_.header.polled = {};
    polling_ = ends_quickly_ = true;
    UpdateLimits();
  }
  if (index == run.shapes) {
    // The shape may be new. It must be committed before a committed run can name it.
    if (index != 0) Publish();
    run.counts[index] = {.shape = shape.id};
    poll_ticks_[index] = 1;
    poll_sites_[index] = shape.site;
    timer_.Stop();
  }
  timer_.NoteTimed(call.end_ticks - call.begin_ticks);
  AddTimedPoll(call, subject, index);
  __atomic_store_n(&run.shapes, std::max(run.shapes, index + 1), __ATOMIC_RELEASE);
  KnownPollOf(subject) = {subject, run_, index};
  return &buffer_.header.polled;
}

void CallRecorder::AddPolledRequest(uint64_t request) noexcept {
  constexpr uint64_t kBits = 64;
  Polled& polled = buffer_.header.polled;
  const uint64_t age = last_request_ - request;
  const uint32_t kinds = polled.kinds | Polled::kRequests;
  if (polled.kinds != kinds) polled.newest = age;
  const uint64_t older = age - polled.newest;
  const uint64_t newer = polled.newest - age;
  // Until it is whole again, it must claim nothing.
  polled.kinds |= Polled::kOtherRequests;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (older < kBits) {
    polled.recent |= uint64_t{1} << older;
  } else if (newer < kBits && polled.recent >> (kBits - newer) == 0) {
    polled.newest = age;
    polled.recent = polled.recent << newer | 1;
  } else {
    return;
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  polled.kinds = kinds;
}

void CallRecorder::EndPolls() noexcept {
  if (!polling_) return;
  PollRun& run = buffer_.header.polls;
  // An estimate may be too high, and a reader would cut it in the same way.
  uint64_t room = run.end_ticks - run.begin_ticks;
  for (uint64_t index = 0; index < run.shapes; ++index) {
    PollCount& count = run.counts[index];
    room -= count.ticks = std::min(count.ticks, room);
    totals_[poll_sites_[index]].Add({count.calls, count.ticks});
  }
  if (buffer_.header.polled != last_polled_)
    cursor_ = encode::Polled(cursor_, last_polled_ = buffer_.header.polled);
  const PollCount& first = run.counts[0];
  cursor_ = run.shapes == 1 && first.calls == 1
                ? encode::Call(cursor_, static_cast<uint32_t>(first.shape),
                               run.begin_ticks - run.base_ticks, first.ticks)
                : encode::Polls(cursor_, run);
  polling_ = false;
  ++run_;
  spin_.subject = 0;
  timer_.EndRun();
  UpdateLimits();
  Publish();
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Before the run's fields are reused.
}

}  // namespace libprof
