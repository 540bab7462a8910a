#pragma once

#include <cstdlib>

#include "collector/thread_recorder.h"
#include "preload/mpi/session.h"

namespace libprof::mpi {

// A step of a call in the program's own terms: ranks in its communicator, the ABI's special values.
struct Operation {
  Action action = Action::kNone;
  uint8_t flags = 0;
  Communicator* communicator = nullptr;
  int peer = kNoArgument;
  int tag = kNoArgument;
  uint64_t bytes = kNoBytes;
  uint64_t received_bytes = kNoBytes;
};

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
  const Abi& abi() const noexcept { return session_.library.abi(); }
  ThreadRecorder& recorder() noexcept { return recorder_; }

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
    Guarded([&]() __attribute__((always_inline)) {
      work();
      recorder_.Commit(call);
    });
  }

  // For a handle that MPI has just accepted. Valid until the next look-up.
  [[gnu::always_inline]] Communicator& Resolve(Handle handle, const Call& call) {
    handle = abi().Clean(handle);
    CachedCommunicator& cached = communicators_[HandleHash()(handle) % communicators_.size()];
    if (cached.handle != handle || cached.epoch != session_.communicators.epoch()) [[unlikely]] {
      Refill(cached, handle, call);
    }
    return *cached.communicator;
  }

  // The call itself. If the operation has kPosts, `request` points at its handle.
  [[gnu::always_inline]] void AddCall(const Call& call, const Operation& operation,
                                      const void* request = nullptr) {
    recorder_.BeginCall();
    const CachedShape& shape = Intern(KeyOf(call, operation), operation.communicator);
    recorder_.AddCall(call, shape);
    Number(shape, operation, request);
  }

  // A call that did nothing that we record, or that was refused.
  void AddPlainCall(const Call& call, int result);

  [[gnu::always_inline]] void AddPoll(const Call& call, const Operation& operation) {
    recorder_.BeginPoll();
    recorder_.AddPoll(call, Intern(KeyOf(call, operation), operation.communicator));
  }

  // Further steps of the call added last.
  void AddStep(const Call& call, const Operation& operation, const void* request = nullptr);
  // `status` is null if the request was freed. See RequestTable::Take for `newest`.
  void AddCompletion(const Call& call, Handle request, uint64_t newest, const void* status);

  // Memory for one call, kept for the next. Calls may nest, so it is lent whole. Null if there is
  // none to be had.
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

  [[gnu::always_inline]] static ShapeKey KeyOf(const Call& call, const Operation& operation) {
    const Communicator* communicator = operation.communicator;
    return {.return_address = call.return_address,
            .function = call.function,
            .communicator = communicator != nullptr ? communicator->info().id : 0,
            .action = static_cast<uint16_t>(operation.action),
            .flags = operation.flags,
            .peer = operation.peer,
            .tag = operation.tag,
            .bytes = operation.bytes,
            .received_bytes = operation.received_bytes};
  }

  [[gnu::always_inline]] const CachedShape& Intern(const ShapeKey& key,
                                                   Communicator* communicator) {
    const CachedShape* shape = recorder_.FindShape(key);
    return shape != nullptr ? *shape : Define(key, communicator);
  }

  [[gnu::always_inline]] void Number(const CachedShape& shape, const Operation& operation,
                                     const void* request) {
    const bool posts = (operation.flags & kPosts) != 0;
    // A receive's channel is settled only when it completes.
    if (!posts || operation.action != Action::kReceive) recorder_.AddNumber(shape.counter);
    if (posts) {
      recorder_.AddRequestId(session_.requests.Add(abi().HandleAt(request, 0),
                                                   {.key = shape.key,
                                                    .id = 0,
                                                    .communicator = operation.communicator,
                                                    .counter = shape.counter,
                                                    .thread = this,
                                                    .chunk_stamp = recorder_.chunk_stamp()}));
    }
  }

  [[gnu::cold]] const CachedShape& Define(ShapeKey key, Communicator* communicator);
  [[gnu::cold]] void Refill(CachedCommunicator& cached, Handle handle, const Call& call);
  [[gnu::cold]] void GiveUp() noexcept;
  int32_t WorldPeer(int peer, Communicator* communicator);
  void BeginStep(const Call& call);
  void AddArrival(const Request& request, const void* status);
  void WritePreamble() override;

  Session& session_;
  std::array<CachedCommunicator, 16> communicators_;
  std::vector<Request> open_receives_;
  Scratch spare_;
  ThreadRecorder recorder_;
};

}  // namespace libprof::mpi
