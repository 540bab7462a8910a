#pragma once

#include <tsl/robin_set.h>

#include <algorithm>
#include <string>

#include "collector/shape_cache.h"
#include "collector/site_table.h"
#include "collector/trace_file.h"
#include "proto/event_encoder.h"

namespace libprof {

// What a call is aimed at, as far as is known before it runs. See OpenCall.
struct CallTarget {
  uint64_t communicator_handle = 0;
  int32_t peer = kNoArgument;
  int32_t tag = kNoArgument;
};

// A call on its way through a wrapper. It lives on the wrapper's stack, so calls may nest.
struct Call {
  const Function* function;
  uintptr_t return_address;
  uint64_t begin_ticks;
  uint64_t end_ticks;
  uint64_t busy_ticks;  // The thread's time in recorded calls when this one began.
  bool nested;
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

  // Notes in the buffer which call the thread is in, and completes `call`.
  [[gnu::always_inline]] void Enter(Call& call, const CallTarget& target) noexcept {
    call.busy_ticks = busy_ticks_;
    call.nested = (flags_ & CommitWord::kInCall) != 0 && IsNested(call);
    if (call.nested) [[unlikely]]
      return;
    open_call_ = &call;
    OpenCall& open = buffer_.header.open_call;
    open.function = call.function->name;
    open.begin_ticks = call.begin_ticks;
    open.return_address = call.return_address;
    open.communicator_handle = target.communicator_handle;
    open.peer = target.peer;
    open.tag = target.tag;
    flags_ |= CommitWord::kInCall;
    Publish();
  }

  [[gnu::always_inline]] void BeginCall() {
    if ((flags_ & CommitWord::kPolling) != 0 || cursor_ > limit_) [[unlikely]]
      MakeRoom();
  }

  // True if a new chunk was started: the owner must then call ContinueCall.
  [[gnu::always_inline]] bool BeginStep() {
    if (cursor_ <= limit_) [[likely]]
      return false;
    MakeRoom();
    return true;
  }

  // In place of BeginCall, for a poll that found nothing. AddPoll and Commit follow.
  [[gnu::always_inline]] void BeginPoll() {
    if (cursor_ > limit_) [[unlikely]]
      MakeRoom();
  }

  [[gnu::always_inline]] const CachedShape* FindShape(const ShapeKey& key) const noexcept {
    return shapes_.Find(key, chunk_stamp_);
  }

  // `shape` is what `key` means; its site is filled in here. `counter` must outlive the last use
  // of this key.
  const CachedShape& DefineShape(const ShapeKey& key, Shape shape, ChannelCounter* counter);

  bool KnowsCommunicator(uint32_t id) const noexcept { return communicators_.contains(id); }
  void DefineCommunicator(const CommunicatorInfo& communicator);

  [[gnu::always_inline]] void AddCall(const Call& call, const CachedShape& shape) noexcept {
    ++calls_;
    if (call.begin_ticks < last_ticks_ || call.end_ticks < call.begin_ticks) [[unlikely]] {
      AddEnclosingCall(call, shape);
      return;
    }
    const uint64_t duration = call.end_ticks - call.begin_ticks;
    cursor_ = encode::Call(cursor_, Reference(shape), call.begin_ticks - last_ticks_, duration);
    last_ticks_ = call.end_ticks;
    busy_ticks_ += duration;
  }

  // `shape` is the call's, with no action of its own.
  void ContinueCall(const Call& call, const CachedShape& shape) noexcept;

  [[gnu::always_inline]] void AddPoll(const Call& call, const CachedShape& shape) noexcept {
    PollRun& run = buffer_.header.polls;
    if ((flags_ & CommitWord::kPolling) != 0 &&
        call.begin_ticks - last_ticks_ <= kMaxPollGapTicks && call.end_ticks >= call.begin_ticks)
        [[likely]] {
      for (uint64_t i = 0; i < run.shapes; ++i) {
        if (run.counts[i].shape == shape.id) [[likely]] {
          CountPoll(call, run.counts[i]);
          return;
        }
      }
    }
    AddFirstPoll(call, shape);
  }

  void AddStep(const CachedShape& shape) noexcept {
    cursor_ = encode::Record(cursor_, Opcode::kStep, Reference(shape));
  }

  // Gives the last step the next number on its channel.
  [[gnu::always_inline]] void AddNumber(ChannelCounter* counter) noexcept {
    if (counter == nullptr) return;
    const uint64_t stamp = uint64_t{chunk_stamp_} << 32;
    const auto after = [&](uint64_t state) { return stamp | static_cast<uint32_t>(state + 1); };
    uint64_t state = counter->state.load(std::memory_order_relaxed);
    if (concurrent_) {
      while (
          !counter->state.compare_exchange_weak(state, after(state), std::memory_order_relaxed)) {
      }
    } else {
      counter->state.store(after(state), std::memory_order_relaxed);
    }
    if (state >> 32 != chunk_stamp_) [[unlikely]] {
      cursor_ = encode::Record(cursor_, Opcode::kNumber, static_cast<uint32_t>(state));
    }
  }

  // Names the request that the last step opened. A thread's ids must rise.
  [[gnu::always_inline]] void AddRequestId(uint64_t request) noexcept {
    if (request != last_request_ + 1) [[unlikely]] {
      cursor_ = encode::Record(cursor_, Opcode::kRequestId, request);
    }
    last_request_ = std::max(last_request_, request);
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

  [[gnu::always_inline]] void Commit(const Call& call) noexcept {
    if (!call.nested) [[likely]]
      flags_ &= ~CommitWord::kInCall;
    Publish();
  }

  // Gives up on a call whose recording threw. The thread records nothing afterwards.
  void Abandon() noexcept;

  // A preamble may go on while this holds.
  bool HasRoomForPreamble() const noexcept {
    return limit_ - cursor_ > static_cast<ptrdiff_t>(Buffer::kBytes * 3 / 4);
  }

  uint32_t chunk_stamp() const noexcept { return chunk_stamp_; }

 private:
  // Polls further apart than this (about 100 us) stay apart, so the timeline shows the work
  // between.
  static constexpr uint64_t kMaxPollGapTicks = 1 << 15;

  [[gnu::always_inline]] void Publish() noexcept {
    const auto event_bytes = static_cast<uint64_t>(cursor_ - buffer_.data.data());
    __atomic_store_n(&buffer_.header.commit, flags_ | event_bytes, __ATOMIC_RELEASE);
  }

  [[gnu::always_inline]] uint32_t Reference(const CachedShape& shape) const noexcept {
    return shape.id == shape_count_ ? kNewestShape : shape.id;
  }

  [[gnu::always_inline]] void CountPoll(const Call& call, PollCount& count) noexcept {
    const uint64_t duration = call.end_ticks - call.begin_ticks;
    buffer_.header.polls.end_ticks = last_ticks_ = call.end_ticks;
    count.ticks += duration;
    ++count.calls;
    busy_ticks_ += duration;
    ++calls_;
  }

  [[gnu::cold]] bool IsNested(const Call& call) noexcept;
  void MakeRoom();
  void OpenChunk();
  void SealChunk() noexcept;
  void EndPolls() noexcept;
  void AddFirstPoll(const Call& call, const CachedShape& shape) noexcept;
  void AddEnclosingCall(const Call& call, const CachedShape& shape) noexcept;
  void StoreDefinitions() noexcept;

  Buffer& buffer_;
  uint8_t* cursor_ = nullptr;
  uint8_t* limit_ = nullptr;  // While cursor_ is not past this, any one step fits.
  uint64_t flags_ = 0;        // The CommitWord, less the size of the events.
  uint64_t last_ticks_;
  uint64_t busy_ticks_ = 0;
  uint64_t calls_ = 0;  // In this chunk.
  uint64_t last_request_ = 0;
  const Call* open_call_ = nullptr;
  uint32_t chunk_stamp_ = 0;  // Unique in the process.
  uint32_t shape_count_ = 0;
  const bool concurrent_;
  bool abandoned_ = false;

  TraceFile& file_;
  Preamble* const preamble_;
  const uint32_t thread_;
  uint64_t sequence_ = 0;
  uint64_t calls_before_ = 0;
  std::string new_definitions_;
  SiteTable sites_;
  tsl::robin_set<uint32_t> communicators_;
  ShapeCache shapes_;
};

}  // namespace libprof
