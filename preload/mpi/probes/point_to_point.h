// Probes for sends, receives and MPI_Probe.
#pragma once

#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

// One end of a message, as the program described it.
struct Message : Arguments {
  CallTarget Target(const Abi& abi) const noexcept { return {abi.Clean(comm), peer, tag}; }

  // For the memo, with the message as the program described it.
  [[gnu::always_inline]] MemoKey Key(const Abi& abi) const noexcept {
    return {abi.Clean(comm), ShapeKey::Ends(peer, tag), static_cast<uint64_t>(count),
            abi.Clean(type)};
  }
  [[gnu::always_inline]] const CallMemo::Entry* Recall(const MpiThread& thread,
                                                       const Call& call) const noexcept {
    return thread.Recall(call, Key(thread.abi()), thread.EpochOf(type));
  }
};

// A status argument, swapped for one of ours where the program ignores it.
class StatusArgument {
 public:
  explicit StatusArgument(void*& argument) : argument_(&argument) {}

  void Prepare(const Abi& abi, StatusStorage& own) noexcept {
    if (abi.IsIgnored(*argument_)) *argument_ = &own;
    status_ = *std::exchange(argument_, nullptr);
  }
  const void* get() const noexcept { return status_; }

 private:
  void** argument_;  // Until Prepare, so that no copy of the probe has the argument's address.
  const void* status_ = nullptr;
};

[[gnu::always_inline]] inline uint8_t WildcardFlags(const Abi& abi, const Arguments& message) {
  return (message.peer == abi.any_source ? kWildcard | kFromAnyPeer : 0) |
         (message.tag == abi.any_tag ? kWildcard | kWithAnyTag : 0);
}

[[gnu::always_inline]] inline Operation AsGiven(MpiThread& thread, const Call& call, Action action,
                                                uint8_t flags, const Arguments& message) {
  const bool moves_data = message.peer != thread.abi().proc_null;
  Sizer sizer = thread.SizerFor(call);
  const uint64_t bytes = moves_data ? sizer.Checked(sizer.Bytes(message.count, message.type)) : 0;
  if (action == Action::kReceive) flags |= WildcardFlags(thread.abi(), message);
  return {.action = action,
          .flags = flags,
          .communicator = &thread.Resolve(message.comm, call),
          .peer = message.peer,
          .tag = message.tag,
          .bytes = bytes};
}

// A message that did not fit was received all the same.
bool Received(const MpiThread& thread, int result);

struct Send : Message {
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, CallRecorder& recorder,
                                     const Call& call) const noexcept {
    return thread.TryRepeatCall<Action::kSend>(recorder, call, Recall(thread, call));
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct Post : Message {
  const void* request;
};

struct PostSend : Post {
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, CallRecorder& recorder,
                                     const Call& call) const noexcept {
    return thread.TryRepeatPost<Action::kSend>(recorder, call, Recall(thread, call), request);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct PostReceive : Post {
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, CallRecorder& recorder,
                                     const Call& call) const noexcept {
    return thread.TryRepeatPost<Action::kReceive>(recorder, call, Recall(thread, call), request);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

// The request stands for the receive, which is the Message.
struct PostSendReceive : Message {
  Arguments sent;
  const void* request;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

// A call that is told of one message through a status.
struct Arrival : Message {
  Arrival(const Arguments& arguments, void*& argument) : Message{arguments}, status(argument) {}

  using Room = StatusStorage;
  void Prepare(MpiThread& thread, Room& room) noexcept { status.Prepare(thread.abi(), room); }

  // The memo's key for the message as it arrived. The size is inverted, so that the key never
  // equals that of a send.
  [[gnu::always_inline]] MemoKey ArrivedKey(const Abi& abi) const noexcept {
    const Status arrived = abi.ReadStatus(status.get());
    return {abi.Clean(comm), ShapeKey::Ends(arrived.source, arrived.tag), ~arrived.bytes,
            ShapeKey::Ends(peer, tag)};
  }

  StatusArgument status;
};

struct Receive : Arrival {
  using Arrival::Arrival;

  [[gnu::always_inline]] bool Repeat(MpiThread& thread, CallRecorder& recorder,
                                     const Call& call) const noexcept {
    return thread.TryRepeatCall<Action::kReceive>(recorder, call,
                                                  thread.Recall(call, ArrivedKey(thread.abi())));
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct SendReceive : Arrival {
  SendReceive(const Arguments& out, const Arguments& in, void*& argument)
      : Arrival(in, argument), sent{out} {}

  void Prepare(MpiThread& thread, Room& room) noexcept {
    Arrival::Prepare(thread, room);
    thread.recorder().pending().sending = AddressOf(sent.peer, sent.tag);
  }
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, CallRecorder& recorder,
                                     const Call& call) const noexcept {
    const CallMemo::Entry* received = thread.Recall(call, ArrivedKey(thread.abi()));
    if (received == nullptr ||
        !thread.TryRepeatCall<Action::kSend>(recorder, call, sent.Recall(thread, call)))
      return false;
    // The room for one operation takes this too, since nothing has to be defined.
    recorder.AddOperation(*received->shape);
    recorder.AddNumber(*received->shape->counter, received->weight);
    return true;
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  Message sent;
};

struct Probe : Arrival {
  Probe(const Arguments& arguments, void*& argument, const void* matched = nullptr)
      : Arrival(arguments, argument), message(matched) {}

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  const void* message;  // Set if the probe matches the message.
};

struct PollingProbe : Probe {
  PollingProbe(const Arguments& arguments, void*& argument, const int* flag,
               const void* matched = nullptr)
      : Probe(arguments, argument, matched), found(flag) {}

  [[gnu::always_inline]] uint64_t Asked(const Abi& abi) const noexcept {
    return abi.Clean(comm) * 0xc2b2ae3d27d4eb4f + Scramble(ShapeKey::Ends(peer, tag));
  }
  void Announce(MpiThread& thread) const noexcept { thread.NoteProbed(*this); }
  bool FoundNothing(const Abi& /*abi*/) const noexcept { return *found == 0; }
  void RecordPoll(MpiThread& thread, const Call& call, uint64_t subject) const noexcept {
    thread.RecordProbing(call, subject, *this);
  }

  const int* found;
};

}  // namespace libprof::mpi
