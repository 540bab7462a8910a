#include "preload/mpi/channel_cache.h"

#include "collector/guards.h"

namespace libprof::mpi {

int32_t ChannelCache::WorldPeer(int32_t peer, Communicator* communicator) const {
  if (peer == kNoArgument || communicator == nullptr) return kNoPeer;
  if (peer == abi_.any_source) return kAnyPeer;
  if (peer == abi_.proc_null) return kNullPeer;
  if (peer == abi_.root) return own_rank_;
  return communicator->WorldRank(peer);
}

OperationChannel ChannelCache::OfOther(const ShapeKey& key, Communicator* communicator) const {
  OperationChannel channel{WorldPeer(key.peer(), communicator), TagOf(key.tag())};
  if (communicator == nullptr) return channel;
  if (key.action() == Action::kCollective) channel.counter = &communicator->collectives();
  // Its sender is learnt only when it completes, by when MPI may have freed the communicator.
  if (channel.peer == kAnyPeer && (key.flags() & kPosts) != 0) communicator->KeepPeer(kAnyPeer);
  return channel;
}

void ChannelCache::Fill(Entry& entry, const ShapeKey& key, uint64_t block,
                        Communicator& communicator) {
  const ErrnoGuard errno_guard;
  const int32_t peer = communicator.WorldRank(key.peer());
  entry = {block, key.communicator(), peer, peer >= 0 ? communicator.CountersAt(block) : nullptr};
}

}  // namespace libprof::mpi
