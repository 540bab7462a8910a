#pragma once

#include <cstdlib>

#include "collector/call_recorder.h"
#include "collector/overhead_meter.h"
#include "preload/mpi/channel_cache.h"
#include "preload/mpi/session.h"
#include "preload/mpi/site_finder.h"

// For lambdas, which take the attribute in no other form before C++23.
#define LIBPROF_INLINE __attribute__((always_inline))

namespace libprof {
class ThreadRecorder;
}

namespace libprof::mpi {

// The requests that a wait or a test has ended.
struct Ended {
  const Handle* handles;  // All that it was given.
  size_t count;
  const int* indices;  // Into those, or null for all in turn.
  size_t done;
  const void* statuses;  // One for each that is done.

  // Not below `count` for MPI_UNDEFINED.
  size_t IndexAt(size_t at) const noexcept {
    return indices != nullptr ? static_cast<size_t>(indices[at]) : at;
  }
};

// Turns one thread's MPI operations into the recorder's records. Every call takes the same way:
// after MPI has accepted its arguments, they are looked up in this thread's own caches, and then in
// the recorder's shapes. mpi_thread_requests.cc has the part that deals with requests.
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

  // What stands for the place that a call comes from.
  [[gnu::always_inline]] uintptr_t Locate(const void* return_address) noexcept {
    const auto site = reinterpret_cast<uintptr_t>(return_address);
    if (site_finder_ == nullptr) [[likely]]
      return site;
    return LocatePath(site);
  }

  // Runs `work`, which may call all below. If it throws, the thread stops recording.
  template <typename Work>
  [[gnu::always_inline]] void Guarded(Work work) noexcept {
    // Null if this thread gave up, or forked, in a callback of the call being recorded.
    if (ready_thread == nullptr) [[unlikely]]
      return;
    ready_thread = nullptr;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    try {
      work();
    } catch (const std::exception&) {
      GiveUp();
      return;
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    ready_thread = this;
  }

  // Guarded, for `work` that adds `call` and its steps.
  template <typename Work>
  [[gnu::always_inline]] void Record(const Call& call, Work work) noexcept {
    Guarded([&]() LIBPROF_INLINE {
      if (!IsCurrent()) [[unlikely]]
        Refresh();
      work();
      recorder_.Commit(call);
    });
  }

  // In its place, for MPI's start and end.
  void RecordStartup(const Call& call) noexcept;

  // In its place, for a poll that found nothing. `subject` is a hash of what it asked about.
  [[gnu::always_inline]] bool TryRecordUntimedPoll(const Call& call, uint64_t subject) noexcept {
    if (ready_thread == nullptr || !IsCurrent()) [[unlikely]]
      return false;
    ready_thread = nullptr;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const bool added = recorder_.TryAddUntimedPoll(call, SubjectOf(call, subject));
    if (added) [[likely]]
      recorder_.Commit(call);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    ready_thread = this;
    return added;
  }
  // Where that fails, one of these three follows, once the call has its end.
  void RecordProbing(const Call& call, uint64_t subject, const Arguments& asked) noexcept;
  void RecordTesting(const Call& call, uint64_t subject, const Handle* requests,
                     size_t count) noexcept;
  void RecordPoll(const Call& call) noexcept { RecordTesting(call, 0, nullptr, 0); }

  // In its place, for a wait or a test that succeeded.
  void RecordCompletions(const Call& call, const Ended& ended) noexcept;

  // The step by which `call` has made the datatype or persistent request whose handle is there.
  void AddHold(const Call& call, const void* made) {
    AddStep(call, session_.origins.Hold(abi_.HandleAt(made, 0), call.return_address));
  }

  // Before a wait, for those who ask what the thread is waiting for.
  void NoteAwaited(const Handle* requests, size_t count) noexcept;
  // In its place, where looking each request up would cost more than the wait.
  void NoteAnyAwaited() noexcept;

  // The same before a nonblocking probe.
  [[gnu::always_inline]] void NoteProbed(const Arguments& asked) noexcept {
    Probed& probed = recorder_.pending().probed;
    const Probed now{std::max<uint64_t>(recorder_.last_ticks(), 1), abi_.Clean(asked.comm),
                     std::bit_cast<Address>(ShapeKey::Ends(asked.peer, asked.tag))};
    if (now.communicator_handle != probed.communicator_handle ||
        std::bit_cast<uint64_t>(now.address) != std::bit_cast<uint64_t>(probed.address))
      probed = now;
  }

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

  // What a persistent request does, or null. Valid until the next look-up.
  [[gnu::always_inline]] const Operation* PlanOf(Handle request) noexcept {
    const Operation* cached = plans_.Find(request, session_.persistent.epoch());
    return cached != nullptr ? cached : FindPlan(request);
  }
  // Before MPI frees it. False if it is not persistent.
  bool ForgetPlan(Handle request) noexcept;

  // The call itself. If the operation has kPosts, `request` points at its handle.
  [[gnu::always_inline]] void AddCall(const Call& call, const Operation& operation,
                                      const void* request = nullptr) {
    recorder_.BeginCall(call);
    const ShapeKey key = KeyOf(call, operation);
    const ShapeId& shape = Intern(key, operation.communicator);
    recorder_.AddCall(call, shape);
    Number(call, key, shape.counter, operation.communicator, request);
  }

  // A call that did nothing that we record, or that was refused.
  void AddPlainCall(const Call& call, int result);

  // Further steps of the call added last.
  [[gnu::always_inline]] void AddStep(const Call& call, const Operation& operation,
                                      const void* request = nullptr) {
    BeginStep(call);
    const ShapeKey key = KeyOf(call, operation);
    const ShapeId& shape = Intern(key, operation.communicator);
    recorder_.AddStep(shape);
    Number(call, key, shape.counter, operation.communicator, request);
  }
  // Puts a new name into the chunk.
  void Redefine(const Call& call, Communicator& communicator);

  // The step that ends a request. `status` is null if it was freed.
  void AddCompletion(const Call& call, Handle handle, const void* status);

  // Shows `visit` the request that the handle meant at `ticks`, and its table, if it is open.
  template <typename Visit>
  void VisitRequest(Handle handle, uint64_t ticks, Visit visit) {
    if (Request* open = FindRequest(handle, Horizon(ticks))) visit(*open, OpenRequests::Locked(requests_));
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
  [[gnu::always_inline]] static ShapeKey KeyOf(const Call& call,
                                               const Operation& operation) noexcept {
    const Communicator* communicator = operation.communicator;
    return {.return_address = call.return_address,
            .function = call.function,
            .kind = ShapeKey::Kind(communicator != nullptr ? communicator->info().id : 0,
                                   operation.action, operation.flags),
            .ends = ShapeKey::Ends(operation.peer, operation.tag),
            .bytes = operation.bytes,
            .received_bytes = operation.received_bytes};
  }

  [[gnu::always_inline]] static uint64_t SubjectOf(const Call& call, uint64_t subject) noexcept {
    return (call.return_address ^ reinterpret_cast<uintptr_t>(call.function) << 24 ^ subject) *
           0x9e3779b97f4a7c15;
  }

  [[gnu::always_inline]] bool IsCurrent() const noexcept {
    return epoch_ == handle_epoch.load(std::memory_order_acquire);
  }

  // For RequestTable::Find. Only a thread that runs meanwhile can recycle a handle, and a clock that
  // steps back must not hide a request where none does.
  [[gnu::always_inline]] uint64_t Horizon(uint64_t begin_ticks) const noexcept {
    return session_.concurrent ? begin_ticks : kNow;
  }

  [[gnu::always_inline]] const ShapeId& Intern(const ShapeKey& key, Communicator* communicator) {
    if (const ShapeId* shape = recorder_.FindShape(key)) [[likely]]
      return *shape;
    // A copy, so that the key itself can stay in registers.
    return Define({key.return_address, key.function, key.kind, key.ends, key.bytes,
                   key.received_bytes},
                  communicator);
  }

  [[gnu::always_inline]] void BeginStep(const Call& call) {
    if (recorder_.BeginStep()) [[unlikely]]
      ContinueCall(call);
  }

  // Numbers the last step, and opens the request that it may have posted.
  [[gnu::always_inline]] void Number(const Call& call, const ShapeKey& key, ChannelCounter* counter,
                                     Communicator* communicator, const void* request) noexcept {
    const bool is_receive = key.action() == Action::kReceive;
    // A posted receive's channel is settled only when it completes.
    if (request == nullptr || !is_receive) recorder_.AddNumber(counter, key.tag());
    if (request == nullptr) return;
    const uint64_t id = requests_.NextId();
    recorder_.AddRequestId(id);
    const OpenRequests::Locked table(requests_);
    Request* open = table->Add(abi_.HandleAt(request, 0), is_receive);
    if (open == nullptr) [[unlikely]]
      return EndAtOnce(id, is_receive && key.peer() != abi_.proc_null, counter, key.tag());
    open->key = key;
    open->id = id;
    open->posted_ticks = call.end_ticks;
    open->communicator = communicator;
    open->counter = counter;
    open->chunk_stamp = recorder_.chunk_stamp();
    open->thread = recorder_.thread();
  }

  [[gnu::noinline]] const ShapeId& Define(const ShapeKey& key, Communicator* communicator);
  [[gnu::noinline]] Communicator* FindInTable(ObjectKind kind, Handle key, const Call& call);
  [[gnu::noinline]] const Operation* FindPlan(Handle request) noexcept;
  [[gnu::cold]] void ContinueCall(const Call& call);
  [[gnu::cold]] void Refresh();
  [[gnu::cold]] void GiveUp() noexcept;
  uintptr_t LocatePath(uintptr_t return_address) noexcept;
  Polled* AddPoll(const Call& call, uint64_t subject, Communicator* communicator);
  void WritePreamble() override;
  void ListCommunicators();

  [[gnu::cold]] void EndAtOnce(uint64_t request, bool receives, ChannelCounter* counter,
                               int32_t tag) noexcept;
  void AddCompletions(const Call& call, const Ended& ended);
  Request* FindRequest(Handle handle, uint64_t ticks);
  bool TryAddCompletion(const Request& open, const void* status) noexcept;
  void AddCompletion(const Call& call, const Request& open, const void* status);
  void AddArrival(const Request& request, const void* status);

  Session& session_;
  CallRecorder& recorder_;
  OpenRequests::Share& requests_;
  const std::unique_ptr<SiteFinder> site_finder_ = SiteFinder::Make();
  const Abi abi_;
  uint64_t epoch_ = 0;  // handle_epoch, as it was before the call being recorded was looked into.
  OverheadMeter meter_;
  Scratch spare_;
  uint32_t last_listed_ = 0;  // The id of a communicator.
  std::vector<OpenRequests::Listed> open_receives_;
  CommunicatorTable::Pointer last_planned_;  // Of the persistent request that is being freed.
  TypeSizes type_sizes_;
  HandleCache<CommunicatorTable::Pointer, 6> communicators_;
  HandleCache<Operation, 8> plans_;
  ChannelCache channels_;
};

}  // namespace libprof::mpi
