// How CallRecorder folds polls that found nothing into runs. A run is kept in the buffer's header
// until another call ends it.

#include "collector/call_recorder.h"
#include "collector/clock.h"

namespace libprof {

// The last poll may have gone untimed, and then its end can be estimated only now.
void CallRecorder::SettleLastPoll(const Call& next) noexcept {
  if (!polling_ || next.begin_ticks < last_ticks_) return;
  const uint64_t interval = next.begin_ticks - last_ticks_;
  if (last_ticks_ == timed_end_) return timer_.NoteGap(interval);
  const uint64_t more = timer_.Apportion(interval);
  spin_.count->ticks += more;
  last_ticks_ = timed_end_ = std::min(last_ticks_ - 1 + spin_.ticks + more, next.begin_ticks);
  buffer_.header.polls.end_ticks = last_ticks_;
}

void CallRecorder::AddTimedPoll(const Call& call, uint64_t subject, uint64_t index) noexcept {
  const uint64_t duration = call.end_ticks - call.begin_ticks;
  if (duration <= PollTimer::kShortTicks) poll_ticks_[index] = duration;
  timer_.NoteTimed(duration);
  CountPoll(buffer_.header.polls.counts[index], timed_end_ = call.end_ticks, duration);
  Spin(call, subject, index);
  // An OverheadMeter does not see those that spin, which cost little but their read of the clock.
  if (const uint64_t untimed = timer_.TakeSkipped()) file_.AddOverhead(untimed * Clock::read_ticks());
}

bool CallRecorder::TryAddPoll(const Call& call, uint64_t subject) noexcept {
  const KnownPoll& known = KnownPollOf(subject);
  const uint64_t interval = call.begin_ticks - last_ticks_;
  if (known.subject != subject || known.run != run_ || interval > kMaxPollGapTicks) return false;
  SettleLastPoll(call);
  AddTimedPoll(call, subject, known.index);
  if (std::max(interval, call.end_ticks - call.begin_ticks) <= PollTimer::kShortTicks)
    timer_.Schedule(call.end_ticks);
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
    polling_ = true;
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
  timer_.Stop();
  UpdateLimits();
  Publish();
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Before the run's fields are reused.
}

}  // namespace libprof
