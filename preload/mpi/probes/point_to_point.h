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

Operation AsGiven(MpiThread& thread, const Call& call, Action action, uint8_t flags,
                  const Arguments& message);

// A message that did not fit was received all the same.
bool Received(const MpiThread& thread, int result);

struct Send : Message {
  const Arguments& Key() const noexcept { return *this; }
  [[gnu::always_inline]] static bool Repeat(MpiThread& thread, const Call& call,
                                            const CallMemo::Entry& entry) noexcept {
    return thread.RepeatCall(call, entry);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct Post : Message {
  const void* request;

  const Arguments& Key() const noexcept { return *this; }
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, const Call& call,
                                     const CallMemo::Entry& entry) const noexcept {
    return thread.RepeatPost(call, entry, request);
  }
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

  const Arguments& Key() const noexcept { return *this; }
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, const Call& call,
                                     const CallMemo::Entry& entry) const noexcept {
    return thread.ArrivedAs(entry.key, status.get()) && thread.RepeatCall(call, entry);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct SendReceive : Arrival {
  SendReceive(const Arguments& out, const Arguments& in, void*& argument)
      : Arrival(in, argument), sent(out) {}

  CallTarget Target(const Abi& abi) const noexcept {
    return {abi.Clean(comm),
            peer,
            tag,
            {static_cast<int32_t>(sent.peer), static_cast<int32_t>(sent.tag)}};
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
  Arguments Key() const noexcept { return {comm}; }
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, const Call& call,
                                     const CallMemo::Entry& entry) const noexcept {
    return found != nullptr && *found == 0 && thread.RepeatPoll(call, entry);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  const int* found;     // Null for a blocking probe.
  const void* message;  // Set if the probe matches the message.
};

}  // namespace libprof::mpi
