#pragma once

#include <cstdlib>

#include "collector/call_recorder.h"
#include "collector/overhead_meter.h"
#include "preload/mpi/call_memo.h"
#include "preload/mpi/channel_cache.h"
#include "preload/mpi/session.h"
#include "preload/mpi/site_finder.h"

// For lambdas, which take the attribute in no other form before C++23.
#define LIBPROF_INLINE __attribute__((always_inline))

namespace libprof {
class ThreadRecorder;
}

namespace libprof::mpi {

// Turns one thread's MPI operations into the recorder's records. After MPI has accepted a call's
// arguments, they are looked up in the memo. If it lacks them, they are sized and translated from
// this thread's own caches, and looked up in the recorder's shapes. No lock that another thread
// uses is taken either way. mpi_thread_requests.cc has the part that deals with requests.
//
// Threads: only the owner calls anything.
class MpiThread final : private CallRecorder::Preamble {
 public:
  static constexpr uint64_t kNow = ~uint64_t{0};  // Later than all ticks.

  MpiThread(Session& session, ThreadRecorder& recorder, uint64_t begin_ticks);
  MpiThread(const MpiThread&) = delete;
  MpiThread& operator=(const MpiThread&) = delete;
  ~MpiThread();

  Session& session() noexcept { return session_; }
  const Library& library() const noexcept { return session_.library; }
  const Abi& abi() const noexcept { return abi_; }
  CallRecorder& recorder() noexcept { return recorder_; }
  OverheadMeter& meter() noexcept { return meter_; }

  // Whether the call may take its wrapper's plain form, which is the fast path. That form does not
  // handle nested calls, call paths, the system clock or a call that the OverheadMeter times. After
  // a true result the caller must take the plain form, since the meter has counted the call.
  [[gnu::always_inline]] bool TryEnterPlain() noexcept {
    return is_plain_ && recorder_.IsIdle() && meter_.TryPass();
  }

  // Returns the call's site: its return address, or the token of a CallPath.
  uintptr_t Locate(const void* return_address) noexcept;

  // Runs `work`, which may call any function below. Meanwhile ready_thread is null, so an MPI call
  // from a signal handler is not recorded. If `work` throws, the thread stops recording.
  template <typename Work>
  void Guarded(Work work) noexcept;

  // Runs `work`, which adds `call` and its operations, as Guarded does, and then commits the call.
  template <typename Work>
  void Record(const Call& call, Work work) noexcept;

  // A cheaper Record, for an `add` that cannot throw. `add` returns false, having added nothing, if
  // the call needs Record after all.
  template <bool kPlain, typename Add>
  bool TryRecord(const Call& call, Add add) noexcept;

  // For a MemoKey whose `type` is a datatype.
  [[gnu::always_inline]] uint64_t EpochOf(Handle type) const noexcept {
    return session_.freed_types.EpochOf(type);
  }

  // Looks the call up in the memo. `epoch` must change whenever the key may have come to mean
  // something else, as the result of EpochOf does.
  [[gnu::always_inline]] const CallMemo::Entry* Recall(const Call& call, const MemoKey& key,
                                                       uint64_t epoch = 0) const noexcept {
    return memo_.Find(call.function, call.return_address, key, Era(epoch));
  }
  // Puts the operation that was added last into the memo. `epoch` must have been read before the
  // call's arguments were sized and translated.
  void Memorize(const MemoKey& key, uint64_t epoch = 0) noexcept;

  // For use inside TryRecord. These two add a call from the result of Recall, which may be null.
  // For a call that posts a request, `request` points at the request's handle.
  template <Action kAction>
  bool TryRepeatCall(CallRecorder& recorder, const Call& call,
                     const CallMemo::Entry* entry) noexcept;
  template <Action kAction>
  bool TryRepeatPost(CallRecorder& recorder, const Call& call, const CallMemo::Entry* entry,
                     const void* request) noexcept;

  // For TryRecord: a message from a site whose shape varies. `key` is as CallMemo::Varying says.
  template <Action kAction>
  bool TryVaryCall(CallRecorder& recorder, const Call& call, const MemoKey& key, uint64_t epoch,
                   int64_t peer, int64_t tag, uint64_t count, const void* request) noexcept;
  // Puts the operation that was added last into the memo if its shape varies. `type_bytes` is the
  // size of one of its elements.
  void MemorizeVarying(const Call& call, const MemoKey& key, uint64_t epoch,
                       uint64_t type_bytes) noexcept {
    if (recorder_.EntryOf(*last_shape_) != nullptr) return;
    memo_.Put(CallMemo::Varying{EraSeen(epoch), key.comm, key.ends, key.type, call.return_address,
                                call.function, recorder_.varied_family(), last_communicator_,
                                type_bytes});
  }

  // In place of Record, for MPI's start and end.
  void RecordStartup(const Call& call) noexcept;

  // A hash of a poll's site and of `asked`, which is a hash of what it asks about.
  [[gnu::always_inline]] static uint64_t SubjectOf(const Function& function,
                                                   uintptr_t return_address,
                                                   uint64_t asked) noexcept {
    return return_address + (reinterpret_cast<uintptr_t>(&function) << 24) + asked;
  }

  // In place of Record, for a poll that found nothing. `kSpins`: it came through Reenter.
  template <bool kSpins>
  bool TryRecordUntimedPoll(const Call& call, uint64_t subject) noexcept;
  // If TryRecordUntimedPoll fails, the caller reads the call's end and then calls one of these two.
  void RecordProbing(const Call& call, uint64_t subject, const Arguments& asked) noexcept;
  // `requests` is null if they are not known.
  void RecordTesting(const Call& call, uint64_t subject, const Handle* requests,
                     size_t count) noexcept;

  // In place of Record, for a wait or a test that succeeded.
  void RecordCompletions(const Call& call, const Ended& ended) noexcept;

  // Adds an operation which says that `call` has made a datatype or a persistent request. `made`
  // points at the new handle.
  void AddHold(const Call& call, const void* made) {
    AddOperation(call, session_.origins.Hold(abi_.HandleAt(made, 0), call.return_address));
  }

  // Called before a wait. It notes the requests in the buffer's header, where `prof status` finds
  // what the thread is waiting for.
  void NoteAwaited(const Handle* requests, size_t count) noexcept;
  // Notes only that the thread may be waiting for any open request. It is used where looking each
  // request up would cost more than the wait.
  void NoteAnyAwaited() noexcept;

  // The same before a nonblocking probe.
  void NoteProbed(const Arguments& asked) noexcept;

  [[gnu::always_inline]] Sizer SizerFor(const Call& call) noexcept {
    return {type_sizes_, abi_, call.begin_ticks};
  }

  // For a handle that MPI has just accepted. Valid until the next look-up.
  [[gnu::always_inline]] Communicator& Resolve(Handle handle, const Call& call) {
    return *Find({ObjectKind::kCommunicator, handle}, call);
  }
  // The same for any kind of object. Null for a window or file whose making we did not see.
  [[gnu::always_inline]] Communicator* Find(const Object& object, const Call& call) {
    const auto* cached = communicators_.Find(object.Key(abi_), epoch_);
    return cached != nullptr ? cached->get() : FindInTable(object.kind, object.Key(abi_), call);
  }

  // In place of Record, for a call that has started these persistent requests.
  void RecordStarts(const Call& call, const void* requests, size_t count) noexcept;
  // Called before MPI frees the request. Returns false if the request is not persistent.
  bool ForgetPlan(Handle request) noexcept;
  // Called if MPI has refused to free that request. The request may still be open, so its
  // communicator is kept.
  void KeepPlanned() {
    if (last_planned_) session_.requests.Keep(std::exchange(last_planned_, nullptr));
  }

  // The call itself. If the operation has kPosts, `request` points at its handle.
  void AddCall(const Call& call, const Operation& operation, const void* request = nullptr);

  // A call that did nothing that we record, or that was refused.
  void AddPlainCall(const Call& call, int result);
  // The same through the memo, for a function that is never recorded with arguments.
  void AddBareCall(const Call& call, int result = 0);

  // Further operations of the call added last.
  void AddOperation(const Call& call, const Operation& operation, const void* request = nullptr);
  // Puts a new name into the chunk.
  void Redefine(const Call& call, Communicator& communicator);

  // The operation that ends a request. `status` is null if it was freed.
  void AddCompletion(const Call& call, Handle handle, const void* status);

  // Shows `visit` the request that the handle meant at `ticks`, and its table, if it is open.
  template <typename Visit>
  void VisitRequest(Handle handle, uint64_t ticks, Visit visit) {
    if (Request* open = FindRequest(handle, Horizon(ticks)))
      visit(*open, OpenRequests::Locked(requests_));
  }

  // Memory for one call, kept for the next. Calls may nest, so it is lent whole. If there is
  // none to be had it is null, and the thread stops recording.
  struct Scratch {
    void* memory = nullptr;
    size_t bytes = 0;
  };
  Scratch BorrowScratch(size_t bytes) noexcept;
  void ReturnScratch(Scratch scratch) noexcept;

 private:
  static ShapeKey KeyOf(const Call& call, const Operation& operation) noexcept;

  // The version for which the memo's entries are valid. Each of its three parts only rises, so
  // their sum changes whenever one part does.
  [[gnu::always_inline]] uint64_t Era(uint64_t epoch) const noexcept {
    return handle_epoch.load(std::memory_order_acquire) + recorder_.shape_era() + epoch;
  }

  // The same, with handle_epoch as it was before the current call's arguments were translated.
  [[gnu::always_inline]] uint64_t EraSeen(uint64_t epoch) const noexcept {
    return epoch_ + recorder_.shape_era() + epoch;
  }

  [[gnu::always_inline]] bool IsCurrent() const noexcept {
    return epoch_ == handle_epoch.load(std::memory_order_acquire);
  }

  // The time to give RequestTable::Find. Only another thread can make MPI reuse a handle during a
  // call. Without such threads the time is ignored, so that a clock that jumps back cannot hide a
  // request.
  [[gnu::always_inline]] uint64_t Horizon(uint64_t begin_ticks) const noexcept {
    return session_.concurrent ? begin_ticks : kNow;
  }

  const ShapeId& Intern(const ShapeKey& key, Communicator* communicator);

  [[gnu::always_inline]] void BeginOperation(const Call& call) {
    if (recorder_.BeginOperation()) [[unlikely]]
      ContinueCall(call);
  }

  // Numbers the last operation, and opens the request that it may have posted.
  void Number(const Call& call, const ShapeKey& key, const ShapeId& shape,
              Communicator* communicator, const void* request) noexcept;

  // These open the request that the last operation posted, in a call that returned at `ticks`.
  template <bool kReceives>
  [[gnu::noinline]] void OpenRecalled(const CallMemo::Entry& entry, Handle handle,
                                      uint64_t ticks) noexcept;
  [[gnu::noinline]] void OpenAnyway(const CallMemo::Entry& entry, Handle handle,
                                    uint64_t ticks) noexcept;
  [[gnu::noinline]] void Open(const ShapeId& shape, const ShapeKey& key, Communicator* communicator,
                              uint64_t weight, Handle handle, uint64_t ticks) noexcept;

  [[gnu::noinline]] const ShapeId& Define(const ShapeKey& key, Communicator* communicator);
  [[gnu::noinline]] Communicator* FindInTable(ObjectKind kind, Handle key, const Call& call);
  [[gnu::cold]] void ContinueCall(const Call& call);
  [[gnu::cold]] void Refresh();
  [[gnu::cold]] void GiveUp() noexcept;
  uintptr_t LocatePath(uintptr_t return_address) noexcept;
  Polled* AddPoll(const Call& call, uint64_t subject, Communicator* communicator);
  void WritePreamble() override;
  void ListCommunicators();

  [[gnu::noinline]] void NoteAwaitedAnywhere(const Handle* requests, size_t count) noexcept;
  [[gnu::noinline]] void AddCompletions(const Call& call, const Ended& ended, size_t at);
  Request* FindRequest(Handle handle, uint64_t ticks);
  size_t AddUsualCompletions(RequestTable& table, const Ended& ended, size_t at) noexcept;
  void AddCompletion(const Call& call, const Request& open, const void* status);
  void AddArrival(const Request& request, const void* status);

  Session& session_;
  CallRecorder& recorder_;
  OpenRequests::Share& requests_;
  const std::unique_ptr<SiteFinder> site_finder_ = SiteFinder::Make();
  const bool is_plain_ = site_finder_ == nullptr && Clock::uses_counter();
  const Abi abi_;
  uint64_t epoch_ = 0;  // handle_epoch, as it was before the call being recorded was looked into.
  OverheadMeter meter_;
  const ShapeId* last_shape_ = nullptr;  // Of the operation that was added last.
  Communicator* last_communicator_ = nullptr;
  Scratch spare_;
  uint32_t last_listed_ = 0;  // The id of a communicator.
  std::vector<OpenRequests::Listed> open_receives_;
  CommunicatorTable::Pointer last_planned_;  // Of the persistent request that is being freed.
  TypeSizes type_sizes_;
  HandleCache<CommunicatorTable::Pointer, 6> communicators_;
  ChannelCache channels_;
  CallMemo memo_;
};

}  // namespace libprof::mpi

// The inline functions whose bodies are longer than a line or two.
#include "preload/mpi/mpi_thread_inline.h"
