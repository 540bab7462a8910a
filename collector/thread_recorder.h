#pragma once

#include <tsl/robin_set.h>

#include <algorithm>
#include <bitset>
#include <string>

#include "collector/shape_cache.h"
#include "collector/site_table.h"
#include "collector/trace_file.h"
#include "proto/event_encoder.h"

namespace libprof {

// What a call is aimed at, as far as is known before it runs. See OpenCall.
struct CallTarget {
  uint64_t communicator_handle = 0;
  int64_t peer = kNoArgument;
  int64_t tag = kNoArgument;
  Address sending{};  // See PendingOperations.
};

// A call on its way through a wrapper. It lives on the wrapper's stack, so calls may nest.
struct Call {
  const Function* function;
  uintptr_t return_address;  // Or a CallPath's token.
  uint64_t begin_ticks;
  uint64_t end_ticks;
  uint64_t busy_ticks;  // The thread's time in recorded calls when this one began.
};

// A shape of the current chunk, in the forms that the hot path stores.
struct KnownShape {
  KnownShape() = default;
  explicit KnownShape(uint32_t shape_id)
      : head(shape_id),
        in_call(CommitWord::kInCall | uint64_t{shape_id} << CommitWord::kShapeShift),
        id(shape_id) {}

  encode::CallHead head;
  uint64_t in_call = 0;
  uint64_t id = 0;
};

// Writes one thread's calls into its buffer, and the buffer into the trace when it is full.
//
// A call is recorded as Enter, then after it has returned: BeginCall, AddCall, any further steps,
// Commit. Each further step starts with BeginStep. The Begin functions may start a new chunk,
// which voids every CachedShape, so shapes are looked up after them.
//
// Threads: only the owner calls anything. The inline functions allocate nothing and make no system
// call; the others may throw std::bad_alloc, after which the owner calls Abandon.
class ThreadRecorder {
 public:
  // Lets the owner say, at the start of a chunk, what a reader needs to resume there.
  class Preamble {
   public:
    virtual void WritePreamble() = 0;

   protected:
    ~Preamble() = default;
  };

  // `concurrent`: whether other threads may use the same ChannelCounters at the same time.
  ThreadRecorder(TraceFile& file, uint64_t begin_ticks, bool concurrent, Preamble* preamble);
  ThreadRecorder(const ThreadRecorder&) = delete;
  ThreadRecorder& operator=(const ThreadRecorder&) = delete;
  ~ThreadRecorder();

  // Before any call has a CallPath.
  void ExpectPaths() noexcept;

  // Notes in the buffer which call the thread is in, and completes `call`.
  void Enter(Call& call, const CallTarget& target) noexcept;

  // Enter, for a call that repeats a shape. False, with nothing done, inside another call. Before
  // such a call is recorded by any but the Try functions, Describe must follow.
  [[gnu::always_inline]] bool TryEnter(Call& call, const KnownShape& shape) noexcept {
    if (open_call_ != nullptr) [[unlikely]]
      return false;
    open_call_ = &call;
    call.busy_ticks = busy_ticks_;
    in_call_ = shape.in_call;
    BufferHeader& header = buffer_.header;
    header.open_call.begin_ticks = call.begin_ticks;
    __atomic_store_n(&header.commit, Committed() + shape.in_call, __ATOMIC_RELEASE);
    return true;
  }
  void Describe(const Call& call, const CallTarget& target) noexcept;

  // Before BeginCall or BeginPoll. While paused, all goes on as ever and the chunks are thrown
  // away, so that numbers and requests are right afterwards. A reader sees a gap. A chunk also
  // ends here if a library has been unloaded.
  void SetPaused(bool paused) {
    if (paused != paused_ || sites_.IsStale()) [[unlikely]]
      StartChunk(paused);
  }

  void BeginCall() { MakeRoom(); }

  // Between calls: seals the chunk, however little it holds.
  void EndChunk() { StartChunk(paused_); }

  // True if a new chunk was started: the owner must then call ContinueCall.
  bool BeginStep() {
    if (HasRoom()) return false;
    MakeRoom();
    return true;
  }

  // In place of BeginCall, for a poll that found nothing. AddPoll and Commit follow.
  void BeginPoll() {
    if (!HasRoom()) MakeRoom();
  }

  // Whether BeginStep would do nothing.
  [[gnu::always_inline]] bool HasRoom() const noexcept { return cursor_ <= limit_; }

  [[gnu::always_inline]] const CachedShape* FindShape(const ShapeKey& key) const noexcept {
    return shapes_.Find(key, chunk_stamp_);
  }

  // `shape` is what `key` means; its site is filled in here. `counter` must outlive the last use
  // of this key.
  const CachedShape& DefineShape(const ShapeKey& key, Shape shape, ChannelCounter* counter);

  bool KnowsSite(const ShapeKey& key) const noexcept {
    return sites_.Contains(*key.function, key.return_address);
  }
  bool KnowsCommunicator(uint32_t id) const noexcept { return communicators_.contains(id); }
  void DefineCommunicator(const CommunicatorInfo& communicator);

  void AddCall(const Call& call, const CachedShape& shape) noexcept {
    if (IsInOrder(call)) {
      AddCallInOrder(call, encode::CallHead(Reference(shape)));
    } else {
      AddEnclosingCall(call, shape);
    }
  }

  // In place of BeginCall and AddCall, for a shape of this chunk. False, with nothing done, if the
  // call needs more than its record.
  [[gnu::always_inline]] bool TryAddCall(const Call& call, const KnownShape& shape) noexcept {
    if (cursor_ >= quick_limit_ || !IsInOrder(call)) [[unlikely]]
      return false;
    AddCallInOrder(call, shape.head);
    return true;
  }

  // `shape` is the call's, with no action of its own.
  void ContinueCall(const Call& call, const CachedShape& shape) noexcept;

  void AddPoll(const Call& call, const CachedShape& shape) noexcept {
    if (!TryAddPoll(call, shape.id)) AddFirstPoll(call, shape);
  }

  // The same for BeginPoll and AddPoll. It succeeds if the poll extends a run.
  [[gnu::always_inline]] bool TryAddPoll(const Call& call, uint64_t shape) noexcept {
    if (!polling_ || call.begin_ticks - last_ticks_ > kMaxPollGapTicks ||
        call.end_ticks < call.begin_ticks) [[unlikely]] {
      return false;
    }
    PollRun& run = buffer_.header.polls;
    for (uint64_t i = 0; i < run.shapes; ++i) {
      if (run.counts[i].shape == shape) [[likely]] {
        CountPoll(call, run.counts[i]);
        return true;
      }
    }
    return false;
  }

  void AddStep(const CachedShape& shape) noexcept {
    cursor_ = encode::Record(cursor_, Opcode::kStep, Reference(shape));
  }

  // Gives the last step the next number on its channel.
  [[gnu::always_inline]] void AddNumber(ChannelCounter* counter) noexcept {
    if (counter == nullptr) return;
    const uint64_t state = counter->state.load(std::memory_order_relaxed);
    if (static_cast<uint32_t>(state) != chunk_stamp_ || concurrent_) [[unlikely]] {
      return AddContestedNumber(*counter);
    }
    counter->state.store(state + kOneNumber, std::memory_order_relaxed);
  }

  // Names the request that the last step opened. A thread's ids must rise.
  [[gnu::always_inline]] void AddRequestId(uint64_t request) noexcept {
    if (request != last_request_ + 1) [[unlikely]] {
      cursor_ = encode::Record(cursor_, Opcode::kRequestId, request);
    }
    last_request_ = request;
  }

  // Describes a request that this chunk did not post.
  void AddOpenRequest(uint64_t request, const CachedShape& shape) noexcept {
    cursor_ = encode::Record(cursor_, Opcode::kOpenRequest, request, Reference(shape));
    last_request_ = std::max(last_request_, request);
  }

  void AddUnlistedReceives(uint64_t count) noexcept {
    cursor_ = encode::Record(cursor_, Opcode::kUnlistedReceives, count);
  }

  // A step that ends a request which this chunk posted or described.
  [[gnu::always_inline]] void AddCompletion(uint64_t request) noexcept {
    cursor_ = encode::Completion(cursor_, last_request_ - request);
  }

  // These amend the last completion, where it did not go as posted.
  void AddStatus(const CachedShape& shape) noexcept {
    cursor_ = encode::Record(cursor_, Opcode::kStatus, Reference(shape));
  }
  void AddOutcome(Outcome outcome) noexcept {
    cursor_ = encode::Record(cursor_, Opcode::kOutcome, outcome);
  }

  // For a send that the last completion cancelled. It gives its channel's number back.
  void AddCancelledSend(uint64_t request, ChannelCounter* counter);

  void Commit(const Call& call) noexcept;

  // Commit, after TryEnter.
  [[gnu::always_inline]] void CommitRepeat() noexcept {
    open_call_ = nullptr;
    __atomic_store_n(&buffer_.header.commit, Committed(), __ATOMIC_RELEASE);
  }

  // Gives up on a call whose recording threw. The thread records nothing afterwards.
  void Abandon() noexcept;

  // A preamble may go on while this holds.
  bool HasRoomForPreamble() const noexcept {
    return limit_ - cursor_ > static_cast<ptrdiff_t>(Buffer::kBytes * 3 / 4 - path_bytes_);
  }

  // The owner keeps these up to date.
  PendingOperations& pending() noexcept { return buffer_.header.pending; }

  uint32_t chunk_stamp() const noexcept { return chunk_stamp_; }
  uint64_t last_ticks() const noexcept { return last_ticks_; }
  uint32_t thread() const noexcept { return thread_; }

 private:
  // Polls further apart than this (about 100 us) stay apart, so the timeline shows the work
  // between.
  static constexpr uint64_t kMaxPollGapTicks = 1 << 15;

  static constexpr uint64_t kOneNumber = uint64_t{1} << 32;

  struct FunctionTotal {
    uint64_t calls = 0;
    uint64_t ticks = 0;
  };

  // The CommitWord, less what it says of the open call.
  [[gnu::always_inline]] uint64_t Committed() const noexcept {
    return commit_base_ + reinterpret_cast<uintptr_t>(cursor_);
  }

  [[gnu::always_inline]] uint32_t Reference(const CachedShape& shape) const noexcept {
    return shape.id == shape_count_ ? kNewestShape : shape.id;
  }

  [[gnu::always_inline]] bool IsInOrder(const Call& call) const noexcept {
    return last_ticks_ <= call.begin_ticks && call.begin_ticks <= call.end_ticks;
  }

  [[gnu::always_inline]] void AddCallInOrder(const Call& call, encode::CallHead head) noexcept {
    const uint64_t duration = call.end_ticks - call.begin_ticks;
    const uint64_t gap = call.begin_ticks - last_ticks_;
    last_ticks_ = call.end_ticks;
    busy_ticks_ += duration;
    Count(call, duration);
    cursor_ = encode::Call(cursor_, head, gap, duration);
  }

  [[gnu::always_inline]] void CountPoll(const Call& call, PollCount& count) noexcept {
    const uint64_t duration = call.end_ticks - call.begin_ticks;
    buffer_.header.polls.end_ticks = last_ticks_ = call.end_ticks;
    count.ticks += duration;
    ++count.calls;
    busy_ticks_ += duration;
    Count(call, duration);
  }

  [[gnu::always_inline]] void Count(const Call& call, uint64_t ticks) noexcept {
    FunctionTotal& total = function_totals_[call.function->index];
    ++total.calls;
    total.ticks += ticks;
  }

  void Publish() noexcept;
  void UpdateLimits() noexcept;
  void AddContestedNumber(ChannelCounter& counter) noexcept;
  void MakeRoom();
  void StartChunk(bool paused);
  void OpenChunk();
  void SealChunk() noexcept;
  uint64_t TakeTotals() noexcept;
  void EndPolls() noexcept;
  void AddFirstPoll(const Call& call, const CachedShape& shape) noexcept;
  void AddEnclosingCall(const Call& call, const CachedShape& shape) noexcept;
  void StoreDefinitions() noexcept;

  Buffer& buffer_;
  uint8_t* cursor_ = nullptr;
  uint8_t* limit_ = nullptr;        // While cursor_ is not past this, any one step fits.
  uint8_t* quick_limit_ = nullptr;  // The same, but the start while TryAddCall must fail.
  uint64_t commit_base_ = 0;
  uint64_t in_call_ = 0;  // What the CommitWord says of open_call_, if there is one.
  uint64_t last_ticks_;
  uint64_t busy_ticks_ = 0;
  uint64_t last_request_ = 0;
  const Call* open_call_ = nullptr;  // The outermost.
  uint32_t chunk_stamp_ = 0;         // Unique in the process.
  uint32_t shape_count_ = 0;
  const bool concurrent_;
  bool polling_ = false;
  bool paused_ = false;
  bool after_nested_ = false;  // The call recorded last was inside another.
  bool abandoned_ = false;

  TraceFile& file_;
  Preamble* const preamble_;
  const uint32_t thread_;
  size_t definition_bytes_ = 0;
  size_t path_bytes_ = 0;  // The room that is kept for the paths of one step.
  uint64_t sequence_ = 0;
  uint64_t calls_before_ = 0;
  uint64_t paused_calls_ = 0;
  std::string new_definitions_;
  SiteTable sites_;
  tsl::robin_set<uint32_t> communicators_;
  ShapeCache shapes_;

  std::array<FunctionTotal, Function::kMaxCount> function_totals_{};  // Of this chunk.
  std::bitset<Function::kMaxCount> is_used_;
  std::vector<const Function*> used_functions_;
  std::vector<FrameTotal> frame_totals_;  // With room for those.
};

}  // namespace libprof
