#include "preload/mpi/communicator.h"

#include <utility>

#include "collector/guards.h"

namespace libprof::mpi {
namespace {

// In all communicators together, about 1.4 MiB.
constexpr size_t kMaxBlocks = 1 << 14;
std::atomic<size_t> counted_blocks = 0;

// The end of a long path says most.
std::string_view Tail(std::string_view name) {
  constexpr size_t kMaxTailBytes = 768;
  return name.substr(name.size() - std::min(name.size(), kMaxTailBytes));
}

}  // namespace

Communicator::Communicator(Worlds* worlds, CommunicatorInfo info,
                           std::shared_ptr<Communicator> under)
    : worlds_(worlds), under_(std::move(under)), info_(std::move(info)), name_(Tail(info_.name)) {}

Communicator::~Communicator() { counted_blocks -= channels_.size(); }

CommunicatorInfo Communicator::Definition() {
  CommunicatorInfo definition = info_;
  definition.collectives = static_cast<uint32_t>(collectives_.next);
  const std::lock_guard lock(mutex_);
  definition.name = name_;
  definition.renamings = renamings_;
  return definition;
}

void Communicator::Rename(std::string_view name) {
  const std::lock_guard lock(mutex_);
  name_ = Tail(name);
  ++renamings_;
}

int32_t Communicator::Translate(int peer) {
  if (under_) return under_->WorldRank(peer);
  const ErrnoGuard errno_guard;
  const std::lock_guard lock(mutex_);
  if (const auto known = world_ranks_.find(peer); known != world_ranks_.end()) return known->second;
  if (freed_) return kUnknownPeer;
  return world_ranks_[peer] = worlds_->Translate(info_.handle, PeerSide(), peer, 1)[0];
}

ChannelCounter* Communicator::CountersAt(uint64_t block) {
  const std::lock_guard lock(mutex_);
  if (const auto known = channels_.find(block); known != channels_.end())
    return known->second.data();
  // Once one channel has been refused a counter, all new ones are. A channel that got its counter
  // later would start from the wrong number.
  channels_closed_ = channels_closed_ || counted_blocks >= kMaxBlocks;
  if (channels_closed_) return nullptr;
  Block& counters = channels_[block];
  ++counted_blocks;
  return counters.data();
}

void Communicator::KeepPeer(int peer) {
  if (WorldRank(peer) == kUnknownPeer && !keeps_all_peers_) keeps_all_peers_ = true;
}

void Communicator::PrepareForFree(bool in_use) {
  if (info_.in_world_order || under_ || !(in_use || keeps_all_peers_)) return;
  const std::vector<int> ranks = worlds_->Translate(info_.handle, PeerSide(), 0, peers());
  const std::lock_guard lock(mutex_);
  for (int peer = 0; peer < peers(); ++peer) world_ranks_[peer] = ranks[static_cast<size_t>(peer)];
}

void Communicator::MarkFreed() {
  const std::lock_guard lock(mutex_);
  freed_ = true;
}

}  // namespace libprof::mpi
