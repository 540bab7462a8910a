#pragma once

#include <cstdlib>

#include "collector/thread_recorder.h"
#include "preload/mpi/call_memo.h"
#include "preload/mpi/session.h"
#include "preload/mpi/site_finder.h"

// For lambdas, which take the attribute in no other form before C++23.
#define LIBPROF_INLINE __attribute__((always_inline))

namespace libprof::mpi {

// Turns one thread's MPI operations into the recorder's records.
//
// Threads: only the owner calls anything.
class MpiThread final : private ThreadRecorder::Preamble {
 public:
  MpiThread(Session& session, uint64_t begin_ticks);
  MpiThread(const MpiThread&) = delete;
  MpiThread& operator=(const MpiThread&) = delete;
  ~MpiThread() { std::free(spare_.memory); }

  Session& session() noexcept { return session_; }
  const Library& library() const noexcept { return session_.library; }
  const Abi& abi() const noexcept { return abi_; }
  ThreadRecorder& recorder() noexcept { return recorder_; }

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
      epoch_ = handle_epoch.load(std::memory_order_acquire);
      work();
      recorder_.Commit(call);
    });
  }

  // The step by which `call` has made the datatype or persistent request whose handle is there.
  void AddHold(const Call& call, const void* made) {
    AddStep(call, session_.origins.Hold(abi_.HandleAt(made, 0), call.return_address));
  }

  // The recorder's, for a target with the ABI's special values.
  void Enter(Call& call, const CallTarget& target) noexcept;
  void Describe(const Call& call, const CallTarget& target) noexcept;

  // Before a wait, for those who ask what the thread is waiting for.
  [[gnu::always_inline]] void NoteAwaited(const void* requests, size_t count,
                                          uint64_t newest) noexcept {
    Awaited awaited{.newest = newest, .oldest = newest};
    for (size_t i = 0; i < count; ++i) {
      session_.requests.Visit(abi_.HandleAt(requests, i), newest, recorder_.thread(),
                              [&](const Request& open) LIBPROF_INLINE {
                                if (open.cancelled_id == open.id && open.IsReceive()) [[unlikely]]
                                  return;
                                if (const uint64_t age = newest - open.id; age < 64) [[likely]] {
                                  awaited.recent |= uint64_t{1} << age;
                                } else {
                                  ++awaited.older;
                                  awaited.oldest = std::min(awaited.oldest, open.id);
                                }
                              });
    }
    recorder_.pending().awaited = awaited;
  }

  // In its place, where looking each request up would cost more than the wait.
  void NoteAnyAwaited(uint64_t newest) noexcept {
    recorder_.pending().awaited = {.newest = newest, .older = session_.requests.CountOpen()};
  }

  // The same before a nonblocking probe.
  [[gnu::always_inline]] void NoteProbed(const Arguments& asked) noexcept {
    if (asked.comm != probed_.comm || asked.peer != probed_.peer || asked.tag != probed_.tag) {
      NoteOtherProbed(asked);
    }
  }

  // Before a call: the entry of one that it repeats, if the memo has it.
  [[gnu::always_inline]] const CallMemo::Entry* Recall(const Function* function,
                                                       uintptr_t return_address,
                                                       const Arguments& arguments) const noexcept {
    return memo_.Find(function, return_address, arguments,
                      Era(handle_epoch.load(std::memory_order_acquire)));
  }

  // Records a call that was recalled. `add` returns false, having added nothing, if the call needs
  // the full path after all.
  template <typename Add>
  [[gnu::always_inline]] bool RecordRepeat(Add add) noexcept {
    if (ready_thread == nullptr) [[unlikely]]
      return false;
    ready_thread = nullptr;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const bool added = add();
    if (added) [[likely]]
      recorder_.CommitRepeat();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    ready_thread = this;
    return added;
  }

  // For a call with no step but itself.
  [[gnu::always_inline]] bool RepeatCall(const Call& call, const CallMemo::Entry& entry) noexcept {
    return RecordRepeat([&]() LIBPROF_INLINE {
      if (!recorder_.TryAddCall(call, entry.shape)) [[unlikely]]
        return false;
      recorder_.AddNumber(entry.counter);
      return true;
    });
  }

  [[gnu::always_inline]] bool RepeatPost(const Call& call, const CallMemo::Entry& entry,
                                         const void* request) noexcept {
    return RecordRepeat([&]() LIBPROF_INLINE {
      if (!recorder_.TryAddCall(call, entry.shape)) [[unlikely]]
        return false;
      Open(entry.key, entry.counter, entry.communicator, request);
      return true;
    });
  }

  [[gnu::always_inline]] bool RepeatPoll(const Call& call, const CallMemo::Entry& entry) noexcept {
    return RecordRepeat([&]()
                            LIBPROF_INLINE { return recorder_.TryAddPoll(call, entry.shape.id); });
  }

  Sizer SizerFor(const Call& call) noexcept {
    return {library(), session_.freed_types, call.begin_ticks};
  }

  // For a handle that MPI has just accepted. Valid until the next look-up.
  Communicator& Resolve(Handle handle, const Call& call);
  // The same for any kind of object. Null for a window or file whose making we did not see.
  Communicator* Find(const Object& object, const Call& call);

  // The call itself. If the operation has kPosts, `request` points at its handle. With `arguments`,
  // which must decide the operation, the call goes into the memo.
  void AddCall(const Call& call, const Operation& operation, const Arguments* arguments = nullptr,
               const void* request = nullptr);

  // A call that did nothing that we record, or that was refused.
  void AddPlainCall(const Call& call, int result);

  // A poll that found nothing. It has no peer or tag, so that polls of many in turn still fold, and
  // goes into the memo under `comm` alone, which is 0 if it has none.
  void AddPoll(const Call& call, Handle comm);

  // Further steps of the call added last.
  void AddStep(const Call& call, const Operation& operation, const void* request = nullptr);
  // Puts a new name into the chunk.
  void Redefine(const Call& call, Communicator& communicator);
  // See RequestTable::TryEnd for `newest`.
  [[gnu::always_inline]] void AddCompletion(const Call& call, Handle request, uint64_t newest,
                                            const void* status) {
    const auto add_if_usual = [&](const Request& open) LIBPROF_INLINE {
      if (open.chunk_stamp != recorder_.chunk_stamp() || !recorder_.HasRoom()) [[unlikely]]
        return false;
      const bool receives = open.IsReceive();
      if (receives && !ArrivedAs(open.key, status)) [[unlikely]]
        return false;
      recorder_.AddCompletion(open.id);
      if (receives) recorder_.AddNumber(open.counter);
      return true;
    };
    if (!session_.requests.TryEnd(request, newest, recorder_.thread(), add_if_usual)) [[unlikely]] {
      AddAnyCompletion(call, request, newest, status);
    }
  }
  // The same, and `status` may be null, for a request that was freed.
  void AddAnyCompletion(const Call& call, Handle request, uint64_t newest, const void* status);

  [[gnu::always_inline]] bool ArrivedAs(const ShapeKey& key, const void* status) const noexcept {
    const Status arrived = abi_.ReadStatus(status);
    return arrived.source == key.peer && arrived.tag == key.tag && arrived.bytes == key.bytes &&
           !arrived.cancelled;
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
  struct CachedCommunicator {
    Handle handle = 0;
    uint64_t epoch = 0;
    CommunicatorTable::Pointer communicator;
  };

  // Both parts only rise, so their sum changes whenever either does.
  [[gnu::always_inline]] uint64_t Era(uint64_t epoch) const noexcept {
    return epoch + recorder_.chunk_stamp();
  }

  // Opens the request that the last step posted.
  [[gnu::always_inline]] void Open(const ShapeKey& key, ChannelCounter* counter,
                                   Communicator* communicator, const void* request) noexcept {
    // A receive's channel is settled only when it completes.
    if (key.action != static_cast<uint16_t>(Action::kReceive)) recorder_.AddNumber(counter);
    const RequestTable::Added added =
        session_.requests.Add(abi_.HandleAt(request, 0), [&](Request& open) LIBPROF_INLINE {
          open.key = key;
          open.communicator = communicator;
          open.counter = counter;
          open.chunk_stamp = recorder_.chunk_stamp();
          open.thread = recorder_.thread();
        });
    recorder_.AddRequestId(added.id);
    if (!added.kept) [[unlikely]]
      EndAtOnce(added.id, key, counter);
  }
  [[gnu::cold]] void EndAtOnce(uint64_t request, const ShapeKey& key,
                               ChannelCounter* counter) noexcept;

  uintptr_t LocatePath(uintptr_t return_address) noexcept;
  const CachedShape& Intern(const ShapeKey& key, Communicator* communicator);
  const CachedShape& Define(const ShapeKey& key, Communicator* communicator);
  void Number(const CachedShape& shape, Communicator* communicator, const void* request) noexcept;
  [[gnu::cold]] void GiveUp() noexcept;
  int32_t WorldPeer(int peer, Communicator* communicator) const;
  Address Neutral(int64_t peer, int64_t tag) const noexcept;
  CallTarget Neutral(const CallTarget& target) const noexcept;
  void NoteOtherProbed(const Arguments& asked) noexcept;
  bool IsPaused(Action action) const noexcept;
  void BeginStep(const Call& call);

  void AddArrival(const Request& request, const void* status);
  void WritePreamble() override;
  void ListCommunicators();

  Session& session_;
  const std::unique_ptr<SiteFinder> site_finder_ = SiteFinder::Make();
  const Abi abi_;
  uint64_t epoch_ = 0;  // As it was before the call being recorded was looked into.
  std::array<CachedCommunicator, 16> communicators_;
  std::vector<Request> open_receives_;
  Arguments probed_;
  uint32_t last_listed_ = 0;  // The id of a communicator.
  Scratch spare_;
  ThreadRecorder recorder_;
  CallMemo memo_;
};

}  // namespace libprof::mpi
