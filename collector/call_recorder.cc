// The chunks and their calls. call_recorder_shapes.cc and call_recorder_polls.cc have the rest.

#include "collector/call_recorder.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "collector/call_path.h"
#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/thread_id.h"
#include "proto/message_writer.h"

namespace libprof {
namespace {

// The most that can follow one check for room: a run of polls, a continued call and an operation,
// with a module, site and communicator defined for the last two.
constexpr size_t kOperationBytes =
    2 * (ModuleTable::kMaxPathBytes + 1024) + 5 * encode::kMaxRecordBytes;

OpenLine OpenLineOf(const ScriptFrame& frame) noexcept {
  OpenLine open{.line = frame.line};
  frame.function.copy(open.function.data(), open.function.size());
  frame.file.copy(open.file.data(), open.file.size(), frame.file.rfind('/') + 1);
  return open;
}

}  // namespace

CallRecorder::CallRecorder(TraceFile& file, uint64_t begin_ticks, bool concurrent,
                           Preamble* preamble, const SpecialValues& special_values)
    : buffer_(file.AcquireBuffer(FrameKind::kChunk)),
      last_ticks_(begin_ticks),
      thread_(file.NextThread()),
      concurrent_(concurrent),
      file_(file),
      os_thread_id_(static_cast<uint32_t>(CurrentThreadId())),
      preamble_(preamble),
      sites_(file.modules()) {
  new_definitions_.reserve(256);  // So that SealChunk cannot fail.
  pending() = {};
  buffer_.header.special_values = special_values;
  OpenChunk();
}

CallRecorder::~CallRecorder() {
  if (abandoned_) return;
  if (!IsIdle()) file_.CountUnrecordedCall();
  SealChunk();
  file_.ReleaseBuffer(buffer_);
}

// The buffer stays as it was last committed, for TraceFile::Finish or a reader to take.
void CallRecorder::Abandon() noexcept { abandoned_ = true; }

void CallRecorder::ExpectPaths() noexcept {
  path_bytes_ = 2 * SiteTable::kMaxCallerBytes;
  UpdateLimits();
}

// An open call whose frame is higher up the stack encloses the new call. Any other open call was
// left by an exception or a longjmp, and will never be recorded.
bool CallRecorder::IsNested(uintptr_t frame) noexcept {
  if (frame < open_frame_) return true;
  file_.CountUnrecordedCall();
  open_frame_ = 0;
  Publish();
  return false;
}

void CallRecorder::DescribePath(uintptr_t token) noexcept {
  pending().script.line = 0;
  const CallPath* path = CallPath::Of(token);
  if (path == nullptr) return;
  buffer_.header.open_call.return_address = path->site;
  if (!path->script.empty()) pending().script = OpenLineOf(path->script.front());
}

void CallRecorder::Publish() noexcept {
  __atomic_store_n(&buffer_.header.commit, Committed() + (!IsIdle() ? CommitWord::kInCall : 0),
                   __ATOMIC_RELEASE);
}

void CallRecorder::UpdateLimits() noexcept {
  uint8_t* const start = buffer_.data.data();
  const size_t free_bytes = buffer_.data.size() - definition_bytes_;
  limit_ = start + free_bytes - std::min(kOperationBytes + path_bytes_, free_bytes);
  quick_limit_ = polling_ ? start : limit_;
  commit_base_ = (polling_ ? CommitWord::kPolling : 0) + (paused_ ? CommitWord::kPaused : 0) +
                 (definition_bytes_ << CommitWord::kDefinitionsShift) -
                 reinterpret_cast<uintptr_t>(start);
}

void CallRecorder::AddRecord(Opcode opcode, uint64_t value) noexcept {
  cursor_ = encode::Record(cursor_, opcode, value);
}

void CallRecorder::AddContestedNumber(ChannelCounter& counter, uint64_t weight) noexcept {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (&counter == &no_counter_) return;
  const uint64_t number = counter.next.fetch_add(weight, kRelaxed);
  const bool is_known = concurrent_ && counter.mark.load(kRelaxed) == mark_ + number;
  counter.mark.store(concurrent_ ? mark_ + number + weight : mark_, kRelaxed);
  if (!is_known) AddRecord(Opcode::kNumber, number & kChecksumMask);
}

void CallRecorder::MakeRoom(const Call& call) {
  SettleLastPoll(call);
  EndPolls();
  if (!HasRoom()) EndChunk();
}

void CallRecorder::StartChunk(bool paused) {
  const uint64_t begin_ticks = Clock::Now();
  SealChunk();
  paused_ = paused;
  OpenChunk();
  if (preamble_ != nullptr) preamble_->WritePreamble();
  file_.AddOverhead(std::max(Clock::Now(), begin_ticks) - begin_ticks);
}

void CallRecorder::SealChunk() noexcept {
  EndPolls();
  Publish();
  uint64_t calls = 0;
  frame_totals_.clear();
  for (uint32_t site = 1; site < totals_.size(); ++site) {
    if (totals_[site].count != 0) frame_totals_.push_back({sites_.KeyOf(site), totals_[site]});
    calls += totals_[site].count;
  }
  new_definitions_.clear();
  WriteChunkEnd(last_ticks_, calls, cursor_ - buffer_.data.data(), new_definitions_);
  file_.Seal(buffer_, new_definitions_, frame_totals_);
  new_definitions_.clear();
  ++sequence_;
  (paused_ ? paused_calls_ : calls_before_) += calls;
}

void CallRecorder::OpenChunk() {
  const ErrnoGuard errno_guard;
  cursor_ = buffer_.data.data();
  definition_bytes_ = 0;
  chunk_stamp_ = file_.NextChunkStamp();
  mark_ = chunk_stamp_ * 0x9e3779b97f4a7c15;
  last_shape_ = last_request_ = last_completed_ = shape_count_ = 0;
  last_polled_ = {.kinds = ~uint32_t{0}};
  operations_end_ = completions_end_ = nullptr;
  totals_.clear();
  sites_.Clear();
  shapes_.Clear();
  communicators_.clear();

  if (static_cast<uint32_t>(CurrentThreadId()) == os_thread_id_)
    prctl(PR_GET_NAME, thread_name_.data());
  WriteChunkStart({.thread = thread_,
                   .sequence = sequence_,
                   .begin_ticks = last_ticks_,
                   .calls_before = calls_before_,
                   .clock = Clock::ReadPoint(),
                   .os_thread_id = os_thread_id_,
                   .thread_name = thread_name_.data(),
                   .unrecorded_calls = file_.unrecorded_calls(),
                   .paused_calls = paused_calls_},
                  new_definitions_);
  StoreDefinitions();
  Publish();
}

void CallRecorder::StoreDefinitions() noexcept {
  definition_bytes_ += new_definitions_.size();
  std::ranges::copy(new_definitions_,
                    buffer_.data.data() + buffer_.data.size() - definition_bytes_);
  new_definitions_.clear();
  UpdateLimits();
}

void CallRecorder::DefineCommunicator(const CommunicatorInfo& communicator) {
  communicators_.insert(communicator.id);
  WriteCommunicator(communicator, new_definitions_);
  StoreDefinitions();
}

void CallRecorder::AddOpenRequest(uint64_t request, const ShapeId& shape) noexcept {
  cursor_ = AddDifferences(encode::Record(cursor_, Opcode::kOpenRequest, request, shape.id), shape);
  last_request_ = std::max(last_request_, request);
}

void CallRecorder::AddCompletion(uint64_t request, const ShapeId& shape) noexcept {
  cursor_ = AddDifferences(encode::Record(cursor_, Opcode::kEndRequest, request, shape.id), shape);
}

void CallRecorder::AddCancelledSend(uint64_t request, ChannelCounter& counter, uint64_t weight) {
  AddOutcome(Outcome::kCancelled);
  WriteCancelledSend(request, new_definitions_);
  StoreDefinitions();
  counter.next -= weight;
  counter.mark = 0;
}

// The calls that were made from inside this call are already in the stream, so this call begins
// before the last one ended. A clock that has jumped back, as when a virtual machine migrates,
// leads here too, and the call is then moved to begin at the last end.
void CallRecorder::AddEnclosingCall(const Call& call, const ShapeId& shape) noexcept {
  const bool encloses = call.busy_ticks != busy_ticks_;
  const uint64_t inner = busy_ticks_ - call.busy_ticks;
  const uint64_t begin = encloses ? std::min(call.begin_ticks, last_ticks_) : last_ticks_;
  const uint64_t end = std::max(call.end_ticks, last_ticks_);
  cursor_ = AddDifferences(encode::Record(cursor_, Opcode::kEnclosingCall, shape.id,
                                          last_ticks_ - begin, end - begin, inner),
                           shape);
  totals_[shape.site].Add({1, end - begin - std::min(inner, end - begin)});
  last_shape_ = shape.id;
  last_ticks_ = end;
  busy_ticks_ = call.busy_ticks + (end - begin);
}

void CallRecorder::ContinueCall(const Call& call, const ShapeId& shape) noexcept {
  const uint64_t duration = last_ticks_ - std::min(call.begin_ticks, last_ticks_);
  cursor_ = AddDifferences(
      encode::Record(cursor_, Opcode::kContinuedCall, shape.id, duration, duration), shape);
  last_shape_ = shape.id;
}

}  // namespace libprof
