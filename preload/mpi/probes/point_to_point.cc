#include "preload/mpi/probes/point_to_point.h"

namespace libprof::mpi {
namespace {

uint8_t WildcardFlag(const Abi& abi, const Arguments& message) {
  return message.peer == abi.any_source || message.tag == abi.any_tag ? kWildcard : 0;
}

Operation AsGiven(MpiThread& thread, const Call& call, Action action, uint8_t flags,
                  const Arguments& message) {
  const bool moves_data = message.peer != thread.abi().proc_null;
  Sizer sizer = thread.SizerFor(call);
  const uint64_t bytes = moves_data ? sizer.Checked(sizer.Bytes(message.count, message.type)) : 0;
  return {.action = action,
          .flags = flags,
          .communicator = &thread.Resolve(message.comm, call),
          .peer = message.peer,
          .tag = message.tag,
          .bytes = bytes};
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

// A message that did not fit was received all the same.
bool Received(const MpiThread& thread, int result) {
  return result == 0 || thread.library().ErrorClass(result) == thread.abi().err_truncate;
}

}  // namespace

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
    const auto flags = static_cast<uint8_t>(kPosts | WildcardFlag(thread.abi(), *this));
    thread.AddCall(call, AsGiven(thread, call, Action::kReceive, flags, *this), this, request);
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
    if (found == nullptr || *found != 0) {
      return thread.AddCall(call, AsArrived(thread, call, Action::kProbe, *this, result));
    }
    thread.AddPoll(call, comm);
  });
}

}  // namespace libprof::mpi
