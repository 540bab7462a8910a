#include "collector/thread_recorder.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <functional>

#include "collector/clock.h"
#include "collector/errno_guard.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

// The most that can follow one check for room: a run of polls, a continued call and a step, with a
// module, site and communicator defined for the last two.
constexpr size_t kStepBytes = 2 * (SiteTable::kMaxPathBytes + 1024) + 4 * encode::kMaxRecordBytes;

}  // namespace

ThreadRecorder::ThreadRecorder(TraceFile& file, uint64_t begin_ticks, bool concurrent,
                               Preamble* preamble)
    : buffer_(file.AcquireBuffer()),
      last_ticks_(begin_ticks),
      concurrent_(concurrent),
      file_(file),
      preamble_(preamble),
      thread_(file.NextThread()) {
  OpenChunk();
}

ThreadRecorder::~ThreadRecorder() {
  if (abandoned_) return;
  if ((flags_ & CommitWord::kInCall) != 0) file_.CountUnrecordedCall();
  SealChunk();
  file_.ReleaseBuffer(buffer_);
}

// The buffer stays as it was last committed, for TraceFile::Finish or a reader to take.
void ThreadRecorder::Abandon() noexcept { abandoned_ = true; }

// An open call higher up the stack encloses this one. Any other was left by an exception or a
// longjmp, and will never be recorded.
bool ThreadRecorder::IsNested(const Call& call) noexcept {
  if (std::less<>()(&call, open_call_)) return true;
  file_.CountUnrecordedCall();
  return false;
}

void ThreadRecorder::MakeRoom() {
  EndPolls();
  if (cursor_ <= limit_) return;
  SealChunk();
  OpenChunk();
  if (preamble_ != nullptr) preamble_->WritePreamble();
}

void ThreadRecorder::SealChunk() noexcept {
  EndPolls();
  Publish();
  file_.Seal(buffer_, last_ticks_, calls_);
  ++sequence_;
  calls_before_ += calls_;
  calls_ = 0;
}

void ThreadRecorder::OpenChunk() {
  const ErrnoGuard errno_guard;
  cursor_ = buffer_.data.data();
  flags_ &= CommitWord::kInCall;
  last_request_ = 0;
  chunk_stamp_ = file_.NextChunkStamp();
  shape_count_ = 0;
  sites_.Clear();
  communicators_.clear();

  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  WriteChunkStart({.thread = thread_,
                   .sequence = sequence_,
                   .begin_ticks = last_ticks_,
                   .calls_before = calls_before_,
                   .clock = Clock::ReadPoint(),
                   .os_thread_id = static_cast<uint32_t>(syscall(SYS_gettid)),
                   .thread_name = name.data(),
                   .unrecorded_calls = file_.unrecorded_calls()},
                  new_definitions_);
  StoreDefinitions();
  Publish();
}

void ThreadRecorder::StoreDefinitions() noexcept {
  flags_ += new_definitions_.size() << CommitWord::kDefinitionsShift;
  uint8_t* start = buffer_.data.data() + buffer_.data.size() - CommitWord::DefinitionBytes(flags_);
  std::ranges::copy(new_definitions_, start);
  new_definitions_.clear();
  limit_ = start - std::min<size_t>(kStepBytes, static_cast<size_t>(start - buffer_.data.data()));
}

const CachedShape& ThreadRecorder::DefineShape(const ShapeKey& key, Shape shape,
                                               ChannelCounter* counter) {
  const ErrnoGuard errno_guard;
  shape.site = sites_.Intern(*key.function, key.return_address, new_definitions_);
  if (!new_definitions_.empty()) StoreDefinitions();
  cursor_ = encode::DefineShape(cursor_, shape);
  return shapes_.Vacancy(key, chunk_stamp_) = {key, chunk_stamp_, ++shape_count_, counter};
}

void ThreadRecorder::DefineCommunicator(const CommunicatorInfo& communicator) {
  communicators_.insert(communicator.id);
  WriteCommunicator(communicator, new_definitions_);
  StoreDefinitions();
}

// Calls made from inside this one are already in the stream, so it begins before the last end. A
// counter that steps back, as when a virtual machine moves, comes here too and is held still.
void ThreadRecorder::AddEnclosingCall(const Call& call, const CachedShape& shape) noexcept {
  const uint64_t inner = busy_ticks_ - call.busy_ticks;
  const uint64_t begin = inner == 0 ? last_ticks_ : std::min(call.begin_ticks, last_ticks_);
  const uint64_t end = std::max(call.end_ticks, last_ticks_);
  cursor_ = encode::Record(cursor_, Opcode::kEnclosingCall, Reference(shape), last_ticks_ - begin,
                           end - begin, inner);
  last_ticks_ = end;
  busy_ticks_ = call.busy_ticks + (end - begin);
}

void ThreadRecorder::ContinueCall(const Call& call, const CachedShape& shape) noexcept {
  const uint64_t duration = last_ticks_ - std::min(call.begin_ticks, last_ticks_);
  cursor_ = encode::Record(cursor_, Opcode::kContinuedCall, Reference(shape), duration, duration);
}

void ThreadRecorder::AddFirstPoll(const Call& call, const CachedShape& shape) noexcept {
  if (call.begin_ticks < last_ticks_ || call.end_ticks < call.begin_ticks) {
    EndPolls();
    AddCall(call, shape);
    return;
  }
  PollRun& run = buffer_.header.polls;
  if (call.begin_ticks - last_ticks_ > kMaxPollGapTicks || run.shapes == PollRun::kMaxShapes) {
    EndPolls();
  }
  if ((flags_ & CommitWord::kPolling) == 0) {
    run.base_ticks = last_ticks_;
    run.begin_ticks = call.begin_ticks;
    run.shapes = 0;
    flags_ |= CommitWord::kPolling;
  }
  // The shape may be new. It must be committed before a committed run can name it.
  if (run.shapes != 0) Publish();
  PollCount& count = run.counts[run.shapes] = {.shape = shape.id, .calls = 0, .ticks = 0};
  CountPoll(call, count);
  __atomic_store_n(&run.shapes, run.shapes + 1, __ATOMIC_RELEASE);
}

void ThreadRecorder::EndPolls() noexcept {
  if ((flags_ & CommitWord::kPolling) == 0) return;
  const PollRun& run = buffer_.header.polls;
  const PollCount& first = run.counts[0];
  cursor_ = run.shapes == 1 && first.calls == 1
                ? encode::Call(cursor_, static_cast<uint32_t>(first.shape),
                               run.begin_ticks - run.base_ticks, first.ticks)
                : encode::Polls(cursor_, run);
  flags_ &= ~CommitWord::kPolling;
  Publish();
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Before the run's fields are reused.
}

}  // namespace libprof
