#include "preload/mpi/probes/point_to_point.h"

namespace libprof::mpi {
namespace {

uint8_t WildcardFlag(const Abi& abi, const Arguments& message) {
  return (message.peer == abi.any_source ? kWildcard | kFromAnyPeer : 0) |
         (message.tag == abi.any_tag ? kWildcard | kWithAnyTag : 0);
}

Operation AsArrived(MpiThread& thread, const Call& call, Action action, const Arrival& receive,
                    int result) {
  const Abi& abi = thread.abi();
  Operation operation{
      .action = action,
      .flags = static_cast<uint8_t>(WildcardFlag(abi, receive) | (result != 0 ? kFailed : 0)),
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

}  // namespace

Operation AsGiven(MpiThread& thread, const Call& call, Action action, uint8_t flags,
                  const Arguments& message) {
  const bool moves_data = message.peer != thread.abi().proc_null;
  Sizer sizer = thread.SizerFor(call);
  const uint64_t bytes = moves_data ? sizer.Checked(sizer.Bytes(message.count, message.type)) : 0;
  if (action == Action::kReceive) flags |= WildcardFlag(thread.abi(), message);
  return {.action = action,
          .flags = flags,
          .communicator = &thread.Resolve(message.comm, call),
          .peer = message.peer,
          .tag = message.tag,
          .bytes = bytes};
}

bool Received(const MpiThread& thread, int result) {
  return result == 0 || thread.library().ErrorClass(result) == thread.abi().err_truncate;
}

void Send::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsGiven(thread, call, Action::kSend, 0, *this), this);
  });
}

void PostSend::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsGiven(thread, call, Action::kSend, kPosts, *this), this, request);
  });
}

void PostReceive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsGiven(thread, call, Action::kReceive, kPosts, *this), this, request);
  });
}

void PostSendReceive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsGiven(thread, call, Action::kSend, 0, sent));
    // MPICH leaves the status of such a request empty, and may be behind the standard ABI too.
    const bool has_status = thread.abi().family == Abi::Family::kOpenMpi;
    thread.AddStep(
        call,
        AsGiven(thread, call, Action::kReceive, has_status ? kPosts : kPosts | kAsPosted, *this),
        request);
  });
}

void Receive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (!Received(thread, result)) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsArrived(thread, call, Action::kReceive, *this, result),
                   result == 0 ? this : nullptr);
  });
}

void SendReceive::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (!Received(thread, result)) return thread.AddPlainCall(call, result);
    thread.AddCall(call, AsGiven(thread, call, Action::kSend, result != 0 ? kFailed : 0, sent));
    thread.AddStep(call, AsArrived(thread, call, Action::kReceive, *this, result));
  });
}

void Probe::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    if (found != nullptr && *found == 0) return thread.AddPoll(call, comm);
    Operation operation = AsArrived(thread, call, Action::kProbe, *this, result);
    if (message != nullptr) {
      operation.action = Action::kReceive;
      operation.flags |= kPosts;
    }
    thread.AddCall(call, operation, nullptr, message);
  });
}

}  // namespace libprof::mpi
