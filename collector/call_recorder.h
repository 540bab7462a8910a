#pragma once

#include <tsl/robin_set.h>

#include <algorithm>
#include <string>
#include <utility>

#include "collector/call.h"
#include "collector/poll_timer.h"
#include "collector/shape_table.h"
#include "collector/site_table.h"
#include "collector/trace_file.h"
#include "proto/numbers.h"
#include "proto/scatter.h"

namespace libprof {

// Writes one thread's calls into its buffer, and the buffer into the trace when it is full.
//
// The owner calls Enter before the real function. After the real function has returned, it calls
// BeginCall, AddCall, any further operations, and Commit. Each further operation starts with
// BeginOperation. The two Begin functions may start a new chunk, which invalidates every ShapeId. A
// shape is therefore looked up after them, with FindShape or else DefineShape, and is used at once.
//
// Threads: only the owning thread calls anything, or another thread while the owner waits for it.
// The inline functions allocate nothing and make no system call. The others may throw
// std::bad_alloc, after which the owner must call Abandon.
class CallRecorder {
 public:
  // Lets the owner say, at the start of a chunk, what a reader needs to resume there.
  class Preamble {
   public:
    virtual void WritePreamble() = 0;

   protected:
    ~Preamble() = default;
  };

  // `concurrent`: whether other threads may use the same ChannelCounters at the same time.
  CallRecorder(TraceFile& file, uint64_t begin_ticks, bool concurrent, Preamble* preamble,
               const SpecialValues& special_values = {});
  CallRecorder(const CallRecorder&) = delete;
  CallRecorder& operator=(const CallRecorder&) = delete;
  ~CallRecorder();

  // Keeps room in each chunk for call paths. It must be called before any call has a CallPath.
  void ExpectPaths() noexcept;

  // Whether the thread is outside every recorded call.
  bool IsIdle() const noexcept { return open_frame_ == 0; }

  // Notes in the buffer which call the thread is in, and fills in `call` except for its end. With
  // `kPlain`, the caller promises that the recorder IsIdle and that no call paths are expected.
  template <bool kPlain = false, typename ReadClock>
  void Enter(Call& call, const CallTarget& target, ReadClock now) noexcept;

  // Whether the last call was a poll with this subject, and the next may go untimed. If so, Reenter
  // can take the place of Enter, and TrySpin may record the poll.
  [[gnu::always_inline]] bool IsSpinning(uint64_t subject) const noexcept {
    return spin_.subject == subject && timer_.MaySkip() && IsIdle();
  }

  uint64_t spin_subject() const noexcept { return spin_.subject; }
  // Whether a spinning poll is "blind": it reads no clock, and takes last_ticks() for its begin. If
  // TrySpin then does not record the poll, its begin must be corrected with EstimateBegin.
  bool spins_blind() const noexcept { return spin_.is_blind; }
  uint64_t EstimateBegin(uint64_t begin_ticks, uint64_t end_ticks) const noexcept;

  template <typename ReadClock>
  void Reenter(Call& call, ReadClock now) noexcept;

  // Must be called between calls. While the recorder is paused it works as usual, but its chunks
  // are thrown away, so that message numbers and open requests are right when it resumes. A reader
  // sees a gap. The chunk also ends here if a library has been unloaded.
  void SetPaused(bool paused) {
    if (paused != paused_ || sites_.IsStale()) StartChunk(paused);
  }

  // Between calls: seals the chunk, however little it holds.
  void EndChunk() { StartChunk(paused_); }

  [[gnu::always_inline]] void BeginCall(const Call& call) {
    if (cursor_ >= quick_limit_) [[unlikely]]
      MakeRoom(call);
  }

  // True if a new chunk was started: the owner must then call ContinueCall.
  bool BeginOperation();

  // Whether BeginOperation would do nothing.
  [[gnu::always_inline]] bool HasRoom() const noexcept { return cursor_ < limit_; }

  [[gnu::always_inline]] const ShapeId* FindShape(const ShapeKey& key) const noexcept {
    return shapes_.Find(key, chunk_stamp_);
  }

  // For a key that FindShape missed. `introduce` runs first if the chunk may not have its site or
  // its communicator yet.
  template <typename Introduce>
  const ShapeId& DefineShape(const ShapeKey& key, const OperationChannel& channel,
                             Introduce introduce);

  bool KnowsSite(const ShapeKey& key) const noexcept {
    return sites_.Contains(*key.function, key.return_address);
  }
  bool KnowsCommunicator(uint32_t id) const noexcept { return communicators_.contains(id); }
  void DefineCommunicator(const CommunicatorInfo& communicator);

  void AddCall(const Call& call, const ShapeId& shape) noexcept;

  // A short cut for BeginCall and AddCall, for a shape that repeats. Returns false, having done
  // nothing, if the call needs more than its one record.
  bool TryAddCall(const Call& call, const ShapeId& shape) noexcept;

  // The same for a family that varied_family() has given in this shape_era().
  bool TryAddVaryingCall(const Call& call, ShapeTable::Family& family,
                         const OperationChannel& channel, uint64_t bytes) noexcept;
  // Of the last shape that varied.
  ShapeTable::Family* varied_family() const noexcept { return varied_family_; }

  // Returns the shape table's entry for the shape that was found or defined last, or null if the
  // shape varies. The entry stays valid until shape_era() changes.
  const ShapeTable::Entry* EntryOf(const ShapeId& shape) const noexcept {
    return &shape != &varied_ ? static_cast<const ShapeTable::Entry*>(&shape) : nullptr;
  }
  uint64_t shape_era() const noexcept { return shapes_.era(); }

  // Repeats the call at the start of a new chunk, so that further operations can follow it. `shape`
  // has the call's site and no action.
  void ContinueCall(const Call& call, const ShapeId& shape) noexcept;

  void AddOperation(const ShapeId& shape) noexcept;

  // Gives the last operation, whose tag has that weight, the next number on its channel.
  void AddNumber(ChannelCounter& counter, uint64_t weight) noexcept;

  // Names the request that the last operation opened. A thread's ids must rise.
  [[gnu::always_inline]] void AddRequestId(uint64_t request) noexcept {
    if (request != std::exchange(last_request_, request) + 1) [[unlikely]]
      AddRecord(Opcode::kRequestId, request);
  }

  // The same, but it returns false, having done nothing, if the id would need a record.
  bool TryAddRequestId(uint64_t request) noexcept;

  // For a preamble.
  void AddOpenRequest(uint64_t request, const ShapeId& shape) noexcept;
  void AddUnlistedReceives(uint64_t count) noexcept { AddRecord(Opcode::kUnlistedReceives, count); }

  // An operation that ends a request which this chunk posted.
  void AddCompletion(uint64_t request) noexcept;
  // The same for any other request.
  void AddCompletion(uint64_t request, const ShapeId& shape) noexcept;

  // These amend the last completion, where it did not go as posted.
  [[gnu::always_inline]] void AddStatus(const ShapeId& shape) noexcept {
    cursor_ = AddDifferences(encode::Record(cursor_, Opcode::kStatus, shape.id), shape);
  }
  void AddOutcome(Outcome outcome) noexcept {
    AddRecord(Opcode::kOutcome, static_cast<uint64_t>(outcome));
  }

  // For a send that the last completion cancelled. It gives its channel's number back.
  void AddCancelledSend(uint64_t request, ChannelCounter& counter, uint64_t weight);

  // `kPlain` as for Enter.
  template <bool kPlain = false>
  void Commit(const Call& call) noexcept;

  // A poll that found nothing is recorded in the first of four ways that works, from the cheapest:
  // TrySpin, TryAddUntimedPoll, TryAddPoll, and BeginPoll with AddPoll. Commit follows. `subject`
  // is a hash of the poll's site and of all that it asked about.

  // These two do not need the call's end, and so save a read of the clock.
  bool TrySpin(const Call& call) noexcept;
  bool TryAddUntimedPoll(const Call& call, uint64_t subject) noexcept;

  bool TryAddPoll(const Call& call, uint64_t subject) noexcept;

  // Unless AddPoll returns null, the owner then writes into its result what the poll asked about.
  void BeginPoll(const Call& call);
  Polled* AddPoll(const Call& call, const ShapeId& shape, uint64_t subject) noexcept;
  void AddPolledRequest(uint64_t request) noexcept;
  // Says that the poll which ends this run may take long. Its begin must then be measured, so no
  // poll of the run is blind.
  void ExpectLongPoll() noexcept { ends_quickly_ = spin_.is_blind = false; }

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
  static constexpr int kKnownPollBits = 8;

  struct KnownPoll {
    uint64_t subject = 0;
    uint64_t run = 0;
    uint64_t index = 0;  // Into PollRun::counts.
  };

  // The last poll. Its subject is 0 if the header describes another call.
  struct LastPoll {
    uint64_t subject = 0;
    PollCount* count = nullptr;
    uint64_t ticks = 0;
    uint64_t read_ticks = 0;  // last_ticks_ after it. Each blind poll since has added one.
    bool is_blind = false;
  };

  [[gnu::always_inline]] KnownPoll& KnownPollOf(uint64_t subject) noexcept {
    return known_polls_[SlotOf(subject, kKnownPollBits)];
  }

  [[gnu::always_inline]] void Spin(const Call& call, uint64_t subject, uint64_t index,
                                   uint64_t end_ticks) noexcept {
    spin_ = {open_frame_ == call.frame ? subject : 0, &buffer_.header.polls.counts[index],
             poll_ticks_[index], end_ticks, ends_quickly_ && timer_.IsFast()};
  }

  // The CommitWord, less what it says of the open call.
  [[gnu::always_inline]] uint64_t Committed() const noexcept {
    return commit_base_ + reinterpret_cast<uintptr_t>(cursor_);
  }

  void AddCallInOrder(const Call& call, const ShapeId& shape) noexcept;

  [[gnu::always_inline]] uint8_t* AddDifferences(uint8_t* out, const ShapeId& shape) noexcept {
    return &shape != &varied_ ? out : WriteDifferences(out);
  }

  // Adds one to the count in a series record if that is the last record, and otherwise begins a
  // series. `end` is where the last such record ended. None of the series is committed yet.
  void AddToSeries(Opcode first, uint8_t*& end) noexcept;

  // The process may be killed between any two of these stores. The run's end is stored first, since
  // a reader tells from it whether the open call has been counted.
  void CountPoll(PollCount& count, uint64_t end_ticks, uint64_t duration) noexcept;

  [[gnu::cold]] bool IsNested(uintptr_t frame) noexcept;
  [[gnu::noinline]] void AddContestedNumber(ChannelCounter& counter, uint64_t weight) noexcept;
  [[gnu::noinline]] void AddRecord(Opcode opcode, uint64_t value) noexcept;
  void AddEnclosingCall(const Call& call, const ShapeId& shape) noexcept;
  void DescribePath(uintptr_t token) noexcept;
  void Publish() noexcept;
  void UpdateLimits() noexcept;
  void MakeRoom(const Call& call);
  void StartChunk(bool paused);
  void OpenChunk();
  void SealChunk() noexcept;
  void StoreDefinitions() noexcept;

  static ChannelCounter* CounterIn(const OperationChannel& channel) noexcept {
    return channel.counter != nullptr ? channel.counter : &no_counter_;
  }
  ShapeTable::Family& DefineFamily(const ShapeKey& key);
  const ShapeId& DefineRepeating(const ShapeKey& key, const OperationChannel& channel,
                                 ShapeTable::Family& family) noexcept;
  const ShapeId& Vary(const ShapeKey& key, const OperationChannel& channel,
                      ShapeTable::Family& family) noexcept;
  uint8_t* WriteDifferences(uint8_t* out) noexcept;

  uint64_t LastPollBegin() const noexcept;
  void SettleLastPoll(const Call& next) noexcept;
  void AddTimedPoll(const Call& call, uint64_t subject, uint64_t index) noexcept;
  void EndPolls() noexcept;

  Buffer& buffer_;
  uint8_t* cursor_ = nullptr;
  uint8_t* limit_ = nullptr;        // While cursor_ is before this, any one operation fits.
  uint8_t* quick_limit_ = nullptr;  // The same, but the start during a run of polls.
  uint64_t commit_base_ = 0;
  uint64_t last_ticks_;
  uint64_t busy_ticks_ = 0;
  uintptr_t open_frame_ = 0;  // Of the outermost open call.
  size_t path_bytes_ = 0;     // The room that is kept for the paths of one operation.
  uint64_t mark_ = 0;         // See ChannelCounter.
  uint32_t chunk_stamp_ = 0;  // Unique in the process.
  const uint32_t thread_;
  const bool concurrent_;
  bool polling_ = false;
  bool ends_quickly_ = false;  // See ExpectLongPoll.
  bool paused_ = false;
  bool abandoned_ = false;
  std::vector<Total> totals_;  // Of this chunk, by the site's id.

  // The decoder keeps the same state, and records are encoded relative to it.
  uint64_t last_shape_ = 0;
  uint64_t last_request_ = 0;
  uint64_t last_completed_ = 0;
  uint32_t shape_count_ = 0;
  Polled last_polled_;
  uint8_t* operations_end_ = nullptr;
  uint8_t* completions_end_ = nullptr;

  // For the shapes whose operations are not numbered. Requests may outlive this recorder.
  static inline ChannelCounter no_counter_;

  // The use of a varying shape that is about to be written.
  ShapeId varied_{};
  std::array<uint64_t, 4> differences_{};
  ShapeTable::Family* varied_family_ = nullptr;

  PollTimer timer_;
  LastPoll spin_;
  uint64_t run_ = 1;            // Counts the runs.
  uint64_t settled_ticks_ = 0;  // The begin of the call for which the last poll was settled.
  uint64_t timed_end_ = 0;      // Of the last timed poll.
  std::array<uint64_t, PollRun::kMaxShapes> poll_ticks_{};  // Of each shape's last short one.
  std::array<uint16_t, PollRun::kMaxShapes> poll_sites_{};

  TraceFile& file_;
  const uint32_t os_thread_id_;
  std::array<char, 17> thread_name_{};
  Preamble* const preamble_;
  size_t definition_bytes_ = 0;
  uint64_t sequence_ = 0;
  uint64_t calls_before_ = 0;
  uint64_t paused_calls_ = 0;
  std::string new_definitions_;
  SiteTable sites_;
  tsl::robin_set<uint32_t> communicators_;
  std::vector<FrameTotal> frame_totals_;  // With room for every site.
  std::array<KnownPoll, size_t{1} << kKnownPollBits> known_polls_{};
  ShapeTable shapes_;
};

}  // namespace libprof

// The inline functions whose bodies are longer than a line or two.
#include "collector/call_recorder_inline.h"
