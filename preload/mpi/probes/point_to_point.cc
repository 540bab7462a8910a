#include "preload/mpi/probes/point_to_point.h"

namespace libprof::mpi {
namespace {

[[gnu::always_inline]] inline Operation AsArrived(MpiThread& thread, const Call& call,
                                                  Action action, const Arrival& receive,
                                                  int result) {
  const Abi& abi = thread.abi();
  Operation operation{
      .action = action,
      .flags = static_cast<uint8_t>(WildcardFlags(abi, receive) | (result != 0 ? kFailed : 0)),
      .communicator = &thread.Resolve(receive.comm, call),
      .peer = receive.peer,
      .tag = receive.tag,
      .bytes = 0};
  if (receive.peer == abi.proc_null) return operation;
  const Status status = abi.ReadStatus(receive.status.get());
  if (receive.peer == abi.any_source) operation.peer = status.source;
  if (receive.tag == abi.any_tag) operation.tag = status.tag;
  operation.bytes = status.bytes;
  return operation;
}

// Returns the epoch of its type too.
[[gnu::always_inline]] inline std::pair<uint64_t, Operation> AddGiven(
    MpiThread& thread, const Call& call, Action action, uint8_t flags, const Message& message,
    const void* request = nullptr) {
  const uint64_t epoch = thread.EpochOf(message.type);
  const Operation operation = AsGiven(thread, call, action, flags, message);
  thread.AddCall(call, operation, request);
  if ((flags & kFailed) == 0 && operation.bytes != kNoBytes)
    thread.Memorize(message.Key(thread.abi()), epoch);
  return {epoch, operation};
}

// For a call that is one message, as the program described it.
template <Action kAction>
[[gnu::always_inline]] inline void RecordGiven(MpiThread& thread, const Call& call, int result,
                                               const Message& message, const void* request) {
  const Abi& abi = thread.abi();
  const uint8_t flags = request != nullptr ? kPosts : 0;
  const MemoKey key{abi.Clean(message.comm), flags, 0, abi.Clean(message.type)};
  const auto count = static_cast<uint64_t>(message.count);
  const auto vary = [&](CallRecorder& recorder) LIBPROF_INLINE {
    return thread.TryVaryCall<kAction>(recorder, call, key, thread.EpochOf(message.type),
                                       message.peer, message.tag, count, request);
  };
  if (result == 0 && thread.TryRecord<false>(call, vary)) return;
  thread.Record(call, [&]() LIBPROF_INLINE {
    if (result != 0) return thread.AddPlainCall(call, result);
    const auto [epoch, operation] = AddGiven(thread, call, kAction, flags, message, request);
    if (operation.flags == flags && operation.bytes != 0 && operation.bytes != kNoBytes)
      thread.MemorizeVarying(call, key, epoch, operation.bytes / count);
  });
}

}  // namespace

bool Received(const MpiThread& thread, int result) {
  return result == 0 || thread.library().ErrorClass(result) == thread.abi().err_truncate;
}

void Send::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  RecordGiven<Action::kSend>(thread, call, result, *this, nullptr);
}

void PostSend::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  RecordGiven<Action::kSend>(thread, call, result, *this, request);
}

void PostReceive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  RecordGiven<Action::kReceive>(thread, call, result, *this, request);
}

void PostSendReceive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&]() LIBPROF_INLINE {
    if (result != 0) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsGiven(thread, call, Action::kSend, 0, sent));
    // MPICH leaves the status of such a request empty, and may be behind the standard ABI too.
    const bool has_status = thread.abi().family == Abi::Family::kOpenMpi;
    thread.AddOperation(
        call,
        AsGiven(thread, call, Action::kReceive, has_status ? kPosts : kPosts | kAsPosted, *this),
        request);
  });
}

void Receive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  const Abi& abi = thread.abi();
  const MemoKey key{abi.Clean(comm), WildcardFlags(abi, *this)};
  const auto vary = [&](CallRecorder& recorder) LIBPROF_INLINE {
    const Status arrived = abi.ReadStatus(status.get());
    return thread.TryVaryCall<Action::kReceive>(
        recorder, call, key, 0, peer == abi.any_source ? arrived.source : peer,
        tag == abi.any_tag ? arrived.tag : tag, arrived.bytes, nullptr);
  };
  if (result == 0 && thread.TryRecord<false>(call, vary)) return;
  thread.Record(call, [&]() LIBPROF_INLINE {
    if (!Received(thread, result)) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsArrived(thread, call, Action::kReceive, *this, result));
    if (result != 0) return;
    thread.Memorize(ArrivedKey(abi));
    thread.MemorizeVarying(call, key, 0, 1);
  });
}

void SendReceive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&]() LIBPROF_INLINE {
    if (!Received(thread, result)) return thread.AddPlainCall(call, result);
    AddGiven(thread, call, Action::kSend, result != 0 ? kFailed : 0, sent);
    thread.AddOperation(call, AsArrived(thread, call, Action::kReceive, *this, result));
    if (result == 0) thread.Memorize(ArrivedKey(thread.abi()));
  });
}

void Probe::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&]() LIBPROF_INLINE {
    if (result != 0) return thread.AddPlainCall(call, result);
    Operation operation = AsArrived(thread, call, Action::kProbe, *this, result);
    if (message != nullptr) {
      operation.action = Action::kReceive;
      operation.flags |= kPosts;
    }
    thread.AddCall(call, operation, message);
  });
}

}  // namespace libprof::mpi
