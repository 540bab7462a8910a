// Probes for sends, receives and MPI_Probe.
#pragma once

#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

// One end of a message, as the program described it.
struct Message : Arguments {
  CallTarget Target(const Abi& abi) const noexcept { return {abi.Clean(comm), peer, tag}; }
};

// A status argument, swapped for one of ours where the program ignores it.
class StatusArgument {
 public:
  explicit StatusArgument(void*& argument) : argument_(argument) {}

  void Prepare(const Abi& abi) noexcept {
    if (abi.IsIgnored(argument_)) argument_ = &own_;
  }
  const void* get() const noexcept { return argument_; }

 private:
  void*& argument_;
  StatusStorage own_;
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
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct Post : Message {
  const void* request;
};

struct PostSend : Post {
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct PostReceive : Post {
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

  void Prepare(MpiThread& thread) noexcept { status.Prepare(thread.abi()); }

  StatusArgument status;
};

struct Receive : Arrival {
  using Arrival::Arrival;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct SendReceive : Arrival {
  SendReceive(const Arguments& out, const Arguments& in, void*& argument)
      : Arrival(in, argument), sent(out) {}

  void Prepare(MpiThread& thread) noexcept {
    Arrival::Prepare(thread);
    thread.recorder().pending().sending = std::bit_cast<Address>(ShapeKey::Ends(sent.peer, sent.tag));
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  Arguments sent;
};

struct Probe : Arrival {
  Probe(const Arguments& arguments, void*& argument, const int* flag = nullptr,
        const void* matched = nullptr)
      : Arrival(arguments, argument), found(flag), message(matched) {}

  [[gnu::always_inline]] void Prepare(MpiThread& thread) noexcept {
    Arrival::Prepare(thread);
    if (found != nullptr) thread.NoteProbed(*this);
  }
  bool FoundNothing(const Abi& /*abi*/) const noexcept { return found != nullptr && *found == 0; }
  uint64_t Subject(const Abi& abi) const noexcept {
    return Scramble(abi.Clean(comm)) + ShapeKey::Ends(peer, tag) * 0xd6e8feb86659fd93;
  }
  void RecordPoll(MpiThread& thread, const Call& call) const noexcept {
    thread.RecordProbing(call, Subject(thread.abi()), *this);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  const int* found;     // Null for a blocking probe.
  const void* message;  // Set if the probe matches the message.
};

}  // namespace libprof::mpi
