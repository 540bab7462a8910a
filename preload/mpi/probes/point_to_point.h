// Probes for sends, receives and MPI_Probe.
#pragma once

#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

// One end of a message, as the program described it.
struct Message {
  Handle comm;
  int peer;
  int tag;
  int64_t count = 0;
  Handle type = 0;

  CallTarget Target(const Abi& abi) const noexcept { return {abi.Clean(comm), peer, tag}; }
};

// A status argument, swapped for one of ours where the program ignores it.
class StatusArgument {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): MPI fills own_.
  explicit StatusArgument(void*& argument) : argument_(argument) {}

  void Prepare(const Abi& abi) noexcept {
    if (abi.IsIgnored(argument_)) argument_ = &own_;
  }
  const void* get() const noexcept { return argument_; }

 private:
  void*& argument_;
  StatusStorage own_;
};

struct Send : Message {
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct PostSend : Message {
  const void* request;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct PostReceive : Message {
  const void* request;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct Receive : Message {
  Receive(const Message& message, void*& argument) : Message(message), status(argument) {}

  void Prepare(MpiThread& thread) noexcept { status.Prepare(thread.abi()); }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  StatusArgument status;
};

struct SendReceive : Receive {
  SendReceive(const Message& out, const Message& in, void*& argument)
      : Receive(in, argument), sent(out) {}

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  Message sent;
};

struct Probe : Receive {
  Probe(const Message& message, void*& argument, const int* flag = nullptr)
      : Receive(message, argument), found(flag) {}

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  const int* found;  // Null for a blocking probe.
};

}  // namespace libprof::mpi
