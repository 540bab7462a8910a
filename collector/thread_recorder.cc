#include "collector/thread_recorder.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <functional>

#include "collector/call_path.h"
#include "collector/clock.h"
#include "collector/guards.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

OpenLine OpenLineOf(const ScriptFrame& frame) noexcept {
  OpenLine open{.line = frame.line};
  frame.function.copy(open.function.data(), open.function.size());
  frame.file.copy(open.file.data(), open.file.size(), frame.file.rfind('/') + 1);
  return open;
}

}  // namespace
namespace {

// The most that can follow one check for room: a run of polls, a continued call and a step, with a
// module, site and communicator defined for the last two.
constexpr size_t kStepBytes = 2 * (ModuleTable::kMaxPathBytes + 1024) + 5 * encode::kMaxRecordBytes;

}  // namespace

ThreadRecorder::ThreadRecorder(TraceFile& file, uint64_t begin_ticks, bool concurrent,
                               Preamble* preamble)
    : buffer_(file.AcquireBuffer(FrameKind::kChunk)),
      last_ticks_(begin_ticks),
      concurrent_(concurrent),
      file_(file),
      preamble_(preamble),
      thread_(file.NextThread()) {
  new_definitions_.reserve(256);  // So that SealChunk cannot fail.
  pending() = {};
  OpenChunk();
}

ThreadRecorder::~ThreadRecorder() {
  if (abandoned_) return;
  if (open_call_ != nullptr) file_.CountUnrecordedCall();
  SealChunk();
  file_.ReleaseBuffer(buffer_);
}

// The buffer stays as it was last committed, for TraceFile::Finish or a reader to take.
void ThreadRecorder::Abandon() noexcept { abandoned_ = true; }

void ThreadRecorder::ExpectPaths() noexcept {
  path_bytes_ = 2 * SiteTable::kMaxCallerBytes;
  UpdateLimits();
}

void ThreadRecorder::Enter(Call& call, const CallTarget& target) noexcept {
  call.busy_ticks = busy_ticks_;
  // An open call higher up the stack encloses this one. Any other was left by an exception or a
  // longjmp, and will never be recorded.
  if (open_call_ != nullptr && std::less<>()(&call, open_call_)) return;
  if (open_call_ != nullptr) file_.CountUnrecordedCall();
  open_call_ = &call;
  Describe(call, target);
}

void ThreadRecorder::Describe(const Call& call, const CallTarget& target) noexcept {
  OpenCall& open = buffer_.header.open_call;
  open.function = call.function->name;
  open.begin_ticks = call.begin_ticks;
  open.return_address = CallPath::SiteOf(call.return_address);
  open.communicator_handle = target.communicator_handle;
  open.address = {static_cast<int32_t>(target.peer), static_cast<int32_t>(target.tag)};
  pending().sending = target.sending;
  pending().script.line = 0;
  if (const CallPath* path = CallPath::Of(call.return_address)) [[unlikely]] {
    if (!path->script.empty()) pending().script = OpenLineOf(path->script.front());
  }
  in_call_ = CommitWord::kInCall;
  Publish();
}

void ThreadRecorder::Commit(const Call& call) noexcept {
  if (open_call_ == &call) open_call_ = nullptr;
  UpdateLimits();
  after_nested_ = open_call_ != nullptr;
  // The enclosing call's shape may be gone from the memo, or from the chunk.
  if (after_nested_) quick_limit_ = buffer_.data.data();
  Publish();
}

void ThreadRecorder::Publish() noexcept {
  __atomic_store_n(&buffer_.header.commit, Committed() + (open_call_ != nullptr ? in_call_ : 0),
                   __ATOMIC_RELEASE);
}

void ThreadRecorder::UpdateLimits() noexcept {
  uint8_t* const start = buffer_.data.data();
  const size_t free_bytes = buffer_.data.size() - definition_bytes_;
  limit_ = start + free_bytes - std::min(kStepBytes + path_bytes_, free_bytes);
  quick_limit_ = polling_ ? start : limit_;
  commit_base_ = (polling_ ? CommitWord::kPolling : 0) + (paused_ ? CommitWord::kPaused : 0) +
                 (definition_bytes_ << CommitWord::kDefinitionsShift) -
                 reinterpret_cast<uintptr_t>(start);
}

void ThreadRecorder::AddContestedNumber(ChannelCounter& counter) noexcept {
  uint64_t state = counter.state.load(std::memory_order_relaxed);
  const auto after = [&] { return ((state & ~(kOneNumber - 1)) + kOneNumber) | chunk_stamp_; };
  while (!counter.state.compare_exchange_weak(state, after(), std::memory_order_relaxed)) {
  }
  if (static_cast<uint32_t>(state) != chunk_stamp_) {
    cursor_ = encode::Record(cursor_, Opcode::kNumber, state / kOneNumber);
  }
}

void ThreadRecorder::MakeRoom() {
  EndPolls();
  if (!HasRoom()) StartChunk(paused_);
}

void ThreadRecorder::StartChunk(bool paused) {
  SealChunk();
  paused_ = paused;
  OpenChunk();
  if (preamble_ != nullptr) preamble_->WritePreamble();
}

void ThreadRecorder::SealChunk() noexcept {
  EndPolls();
  Publish();
  new_definitions_.clear();
  const uint64_t calls = TakeTotals();
  WriteChunkEnd(last_ticks_, calls, cursor_ - buffer_.data.data(), new_definitions_);
  file_.Seal(buffer_, new_definitions_, frame_totals_);
  new_definitions_.clear();
  ++sequence_;
  (paused_ ? paused_calls_ : calls_before_) += calls;
}

uint64_t ThreadRecorder::TakeTotals() noexcept {
  uint64_t calls = 0;
  frame_totals_.clear();
  for (const Function* function : used_functions_) {
    const FunctionTotal total = std::exchange(function_totals_[function->index], {});
    if (total.calls == 0) continue;
    frame_totals_.push_back({{.special_memory = function->device_memory, .name = function->Name()},
                             {total.calls, total.ticks}});
    calls += total.calls;
  }
  return calls;
}

void ThreadRecorder::OpenChunk() {
  const ErrnoGuard errno_guard;
  cursor_ = buffer_.data.data();
  definition_bytes_ = 0;
  if (CommitWord::OpenShape(in_call_) != 0) in_call_ = 0;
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
                   .unrecorded_calls = file_.unrecorded_calls(),
                   .paused_calls = paused_calls_},
                  new_definitions_);
  StoreDefinitions();
  Publish();
}

void ThreadRecorder::StoreDefinitions() noexcept {
  definition_bytes_ += new_definitions_.size();
  std::ranges::copy(new_definitions_,
                    buffer_.data.data() + buffer_.data.size() - definition_bytes_);
  new_definitions_.clear();
  UpdateLimits();
}

const CachedShape& ThreadRecorder::DefineShape(const ShapeKey& key, Shape shape,
                                               ChannelCounter* counter) {
  const ErrnoGuard errno_guard;
  if (!is_used_[key.function->index]) {
    frame_totals_.reserve(2 * used_functions_.size() + 1);
    used_functions_.push_back(key.function);
    is_used_[key.function->index] = true;
  }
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

void ThreadRecorder::AddCancelledSend(uint64_t request, ChannelCounter* counter) {
  AddOutcome(Outcome::kCancelled);
  WriteCancelledSend(request, new_definitions_);
  StoreDefinitions();
  if (counter == nullptr) return;
  counter->state -= kOneNumber;
  counter->state &= ~(kOneNumber - 1);  // With no stamp, the next number is stated.
}

// Calls made from inside this one are already in the stream, so it begins before the last end. A
// counter that steps back, as when a virtual machine moves, comes here too and is held still.
void ThreadRecorder::AddEnclosingCall(const Call& call, const CachedShape& shape) noexcept {
  const uint64_t inner = busy_ticks_ - call.busy_ticks;
  const uint64_t begin = after_nested_ ? std::min(call.begin_ticks, last_ticks_) : last_ticks_;
  const uint64_t end = std::max(call.end_ticks, last_ticks_);
  cursor_ = encode::Record(cursor_, Opcode::kEnclosingCall, Reference(shape), last_ticks_ - begin,
                           end - begin, inner);
  Count(call, end - begin - std::min(inner, end - begin));
  last_ticks_ = end;
  busy_ticks_ = call.busy_ticks + (end - begin);
}

void ThreadRecorder::ContinueCall(const Call& call, const CachedShape& shape) noexcept {
  const uint64_t duration = last_ticks_ - std::min(call.begin_ticks, last_ticks_);
  cursor_ = encode::Record(cursor_, Opcode::kContinuedCall, Reference(shape), duration, duration);
}

void ThreadRecorder::AddFirstPoll(const Call& call, const CachedShape& shape) noexcept {
  if (!IsInOrder(call)) {
    EndPolls();
    AddCall(call, shape);
    return;
  }
  PollRun& run = buffer_.header.polls;
  if (call.begin_ticks - last_ticks_ > kMaxPollGapTicks || run.shapes == PollRun::kMaxShapes) {
    EndPolls();
  }
  if (!polling_) {
    run.base_ticks = last_ticks_;
    run.begin_ticks = call.begin_ticks;
    run.shapes = 0;
    polling_ = true;
    UpdateLimits();
  }
  // The shape may be new. It must be committed before a committed run can name it.
  if (run.shapes != 0) Publish();
  PollCount& count = run.counts[run.shapes] = {.shape = shape.id, .calls = 0, .ticks = 0};
  CountPoll(call, count);
  __atomic_store_n(&run.shapes, run.shapes + 1, __ATOMIC_RELEASE);
}

void ThreadRecorder::EndPolls() noexcept {
  if (!polling_) return;
  const PollRun& run = buffer_.header.polls;
  const PollCount& first = run.counts[0];
  cursor_ = run.shapes == 1 && first.calls == 1
                ? encode::Call(cursor_, encode::CallHead(static_cast<uint32_t>(first.shape)),
                               run.begin_ticks - run.base_ticks, first.ticks)
                : encode::Polls(cursor_, run);
  polling_ = false;
  UpdateLimits();
  Publish();
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Before the run's fields are reused.
}

}  // namespace libprof
