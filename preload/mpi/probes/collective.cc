#include "preload/mpi/probes/collective.h"

#include "collector/guards.h"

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

bool IsInPlace(const Collective& call, const Communicator& comm, const Sizer& sizer) {
  return !comm.is_inter() && sizer.abi().IsInPlace(call.in_place);
}

// Ranks may start their persistent collectives in different orders, so each counts by itself.
[[gnu::noinline]] void Plan(MpiThread& thread, const Call& call, Operation operation,
                            const void* request) {
  const ErrnoGuard errno_guard;
  Session& session = thread.session();
  Communicator& given = *operation.communicator;
  auto own = session.communicators.Derive(given, given.NextChild(), call.function->Name());
  if (operation.peer >= 0) given.KeepPeer(static_cast<int>(operation.peer));
  operation.communicator = own.get();
  session.persistent.Add(thread.abi().HandleAt(request, 0), {operation, std::move(own)});
  thread.AddCall(call, {.communicator = &given});
  thread.AddHold(call, request);
}

}  // namespace

[[gnu::always_inline]] inline uint64_t Blocks::One(Sizer& sizer, int index) const {
  const int64_t count = Count(index);
  if (count <= 0 || types_ == nullptr) return sizer.Bytes(count, type_);
  return sizer.Bytes(count, sizer.abi().HandleAt(types_, static_cast<size_t>(index)));
}

[[gnu::always_inline]] inline uint64_t Blocks::All(Sizer& sizer, int blocks) const {
  if (types_ != nullptr) [[unlikely]]
    return OfManyTypes(sizer, blocks);
  int64_t count = count_ * blocks;
  for (int i = 0; counts_ != nullptr && i < blocks; ++i) count += Count(i);
  return sizer.Bytes(count, type_);
}

uint64_t Blocks::OfManyTypes(Sizer& sizer, int blocks) const {
  uint64_t bytes = 0;
  for (int i = 0; i < blocks; ++i) bytes += One(sizer, i);
  return bytes;
}

Volume Barrier(const Collective& /*call*/, const Communicator& /*comm*/, Sizer& /*sizer*/) {
  return {};
}

Volume Broadcast(const Collective& call, const Communicator& comm, Sizer& sizer) {
  const Role role = RoleOf(call, comm, sizer.abi());
  if (role.root) return {.sent = call.send.One(sizer)};
  return {.received = role.leaf ? call.send.One(sizer) : 0};
}

Volume Reduce(const Collective& call, const Communicator& comm, Sizer& sizer) {
  const Role role = RoleOf(call, comm, sizer.abi());
  const uint64_t bytes = role.root || role.leaf ? call.send.One(sizer) : 0;
  return {.sent = role.leaf ? bytes : 0, .received = role.root ? bytes : 0};
}

Volume AllReduce(const Collective& call, const Communicator& /*comm*/, Sizer& sizer) {
  const uint64_t bytes = call.send.One(sizer);
  return {.sent = bytes, .received = bytes};
}

Volume ExclusiveScan(const Collective& call, const Communicator& comm, Sizer& sizer) {
  const uint64_t bytes = call.send.One(sizer);
  return {.sent = bytes, .received = comm.rank() == 0 ? 0 : bytes};
}

Volume ReduceScatter(const Collective& call, const Communicator& comm, Sizer& sizer) {
  return {.sent = call.send.All(sizer, comm.size()), .received = call.send.One(sizer, comm.rank())};
}

Volume Gather(const Collective& call, const Communicator& comm, Sizer& sizer) {
  const Role role = RoleOf(call, comm, sizer.abi());
  Volume volume{.received = role.root ? call.receive.All(sizer, comm.peers()) : 0};
  if (role.root && IsInPlace(call, comm, sizer)) {
    volume.sent = call.receive.One(sizer, comm.rank());
  } else if (role.leaf) {
    volume.sent = call.send.One(sizer);
  }
  return volume;
}

Volume Scatter(const Collective& call, const Communicator& comm, Sizer& sizer) {
  Collective mirrored = call;
  std::swap(mirrored.send, mirrored.receive);
  const Volume volume = Gather(mirrored, comm, sizer);
  return {.sent = volume.received, .received = volume.sent};
}

Volume AllGather(const Collective& call, const Communicator& comm, Sizer& sizer) {
  return {.sent = IsInPlace(call, comm, sizer) ? call.receive.One(sizer, comm.rank())
                                               : call.send.One(sizer),
          .received = call.receive.All(sizer, comm.peers())};
}

Volume AllToAll(const Collective& call, const Communicator& comm, Sizer& sizer) {
  const uint64_t received = call.receive.All(sizer, comm.peers());
  return {.sent = IsInPlace(call, comm, sizer) ? received : call.send.All(sizer, comm.peers()),
          .received = received};
}

Volume NeighbourGather(const Collective& call, const Communicator& /*comm*/, Sizer& sizer) {
  const Library::Neighbours neighbours = sizer.library().NeighboursIn(call.comm);
  return {.sent = neighbours.destinations != 0 ? call.send.One(sizer) : 0,
          .received = call.receive.All(sizer, neighbours.sources)};
}

Volume NeighbourExchange(const Collective& call, const Communicator& /*comm*/, Sizer& sizer) {
  const Library::Neighbours neighbours = sizer.library().NeighboursIn(call.comm);
  return {.sent = call.send.All(sizer, neighbours.destinations),
          .received = call.receive.All(sizer, neighbours.sources)};
}

void Collective::Record(MpiThread& thread, const Call& call, int result,
                        const MemoKey* key) const noexcept {
  thread.Record(call, [&]() LIBPROF_INLINE {
    if (result != 0) return thread.AddPlainCall(call, result);
    const uint64_t epoch = key != nullptr ? thread.EpochOf(key->type) : 0;
    Communicator& communicator = thread.Resolve(comm, call);
    Sizer sizer = thread.SizerFor(call);
    const Volume volume = pattern(*this, communicator, sizer);
    Operation operation{.action = Action::kCollective,
                        .flags = request != nullptr ? kPosts : uint8_t{0},
                        .communicator = &communicator,
                        .peer = root,
                        .bytes = sizer.Checked(volume.sent),
                        .received_bytes = sizer.Checked(volume.received)};
    if (pattern == NeighbourGather || pattern == NeighbourExchange) operation.flags |= kNeighbours;
    if (persistent) return Plan(thread, call, operation, request);
    thread.AddCall(call, operation, request);
    if (key != nullptr && operation.bytes != kNoBytes) thread.Memorize(*key, epoch);
  });
}

void Uniform::Record(MpiThread& thread, const Call& call, int result,
                     const void* request) const noexcept {
  const MemoKey key = arguments.Key(thread.abi());
  Posted(Collective(*this), request).Record(thread, call, result, &key);
}

}  // namespace libprof::mpi
