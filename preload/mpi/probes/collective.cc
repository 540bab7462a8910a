#include "preload/mpi/probes/collective.h"

namespace libprof::mpi {
namespace {

using Volume = Collective::Volume;

// In an intercommunicator the root's group has no leaves, and its other members take no part.
struct Role {
  bool root;
  bool leaf;
};

Role RoleOf(const Collective& call, const Communicator& comm, const Abi& abi) {
  if (comm.is_inter()) return {.root = call.root == abi.root, .leaf = call.root >= 0};
  return {.root = call.root == comm.rank(), .leaf = true};
}

bool IsInPlace(const Collective& call, const Communicator& comm, const Library& library) {
  return !comm.is_inter() && library.abi().IsInPlace(call.in_place);
}

}  // namespace

uint64_t Blocks::One(const Library& library, int index) const noexcept {
  const int64_t count = Count(index);
  if (count <= 0 || types_ == nullptr) return library.Bytes(count, type_);
  return library.Bytes(count, library.abi().HandleAt(types_, static_cast<size_t>(index)));
}

uint64_t Blocks::All(const Library& library, int blocks) const noexcept {
  if (counts_ == nullptr) return library.Bytes(count_ * blocks, type_);
  uint64_t bytes = 0;
  int64_t count = 0;
  for (int i = 0; i < blocks; ++i) {
    if (types_ != nullptr) {
      bytes += One(library, i);
    } else {
      count += Count(i);
    }
  }
  return bytes + library.Bytes(count, type_);
}

Volume Barrier(const Collective& /*call*/, const Communicator& /*comm*/,
               const Library& /*library*/) {
  return {};
}

Volume Broadcast(const Collective& call, const Communicator& comm, const Library& library) {
  const Role role = RoleOf(call, comm, library.abi());
  if (role.root) return {.sent = call.send.One(library)};
  return {.received = role.leaf ? call.send.One(library) : 0};
}

Volume Reduce(const Collective& call, const Communicator& comm, const Library& library) {
  const Role role = RoleOf(call, comm, library.abi());
  const uint64_t bytes = role.root || role.leaf ? call.send.One(library) : 0;
  return {.sent = role.leaf ? bytes : 0, .received = role.root ? bytes : 0};
}

Volume AllReduce(const Collective& call, const Communicator& /*comm*/, const Library& library) {
  const uint64_t bytes = call.send.One(library);
  return {.sent = bytes, .received = bytes};
}

Volume ExclusiveScan(const Collective& call, const Communicator& comm, const Library& library) {
  const uint64_t bytes = call.send.One(library);
  return {.sent = bytes, .received = comm.rank() == 0 ? 0 : bytes};
}

Volume ReduceScatter(const Collective& call, const Communicator& comm, const Library& library) {
  return {.sent = call.send.All(library, comm.size()),
          .received = call.send.One(library, comm.rank())};
}

Volume Gather(const Collective& call, const Communicator& comm, const Library& library) {
  const Role role = RoleOf(call, comm, library.abi());
  Volume volume{.received = role.root ? call.receive.All(library, comm.peers()) : 0};
  if (role.root && IsInPlace(call, comm, library)) {
    volume.sent = call.receive.One(library, comm.rank());
  } else if (role.leaf) {
    volume.sent = call.send.One(library);
  }
  return volume;
}

Volume Scatter(const Collective& call, const Communicator& comm, const Library& library) {
  Collective mirrored = call;
  std::swap(mirrored.send, mirrored.receive);
  const Volume volume = Gather(mirrored, comm, library);
  return {.sent = volume.received, .received = volume.sent};
}

Volume AllGather(const Collective& call, const Communicator& comm, const Library& library) {
  return {.sent = IsInPlace(call, comm, library) ? call.receive.One(library, comm.rank())
                                                 : call.send.One(library),
          .received = call.receive.All(library, comm.peers())};
}

Volume AllToAll(const Collective& call, const Communicator& comm, const Library& library) {
  const uint64_t received = call.receive.All(library, comm.peers());
  return {.sent = IsInPlace(call, comm, library) ? received : call.send.All(library, comm.peers()),
          .received = received};
}

void Collective::Record(MpiThread& thread, const Call& call, int result,
                        const Arguments* arguments) const noexcept {
  thread.Record(call, [&] {
    if (result != 0) return thread.AddPlainCall(call, result);
    Communicator& communicator = thread.Resolve(comm, call);
    const Volume volume = pattern(*this, communicator, thread.library());
    thread.AddCall(call,
                   {.action = Action::kCollective,
                    .communicator = &communicator,
                    .peer = root,
                    .bytes = volume.sent,
                    .received_bytes = volume.received},
                   arguments);
  });
}

void Uniform::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  Collective{pattern, arguments.comm, arguments.peer, {arguments.count, arguments.type}}.Record(
      thread, call, result, &arguments);
}

}  // namespace libprof::mpi
