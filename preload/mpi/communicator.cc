#include "preload/mpi/communicator.h"

#include <utility>

namespace libprof::mpi {
namespace {

// In all communicators together, about 1 MiB. Some programs never repeat a tag.
constexpr size_t kMaxCountedChannels = 1 << 14;
std::atomic<size_t> counted_channels = 0;

// The end of a long path says most.
std::string_view Tail(std::string_view name) {
  constexpr size_t kMaxTailBytes = 768;
  return name.substr(name.size() - std::min(name.size(), kMaxTailBytes));
}

}  // namespace

Communicator::Communicator(Worlds* worlds, CommunicatorInfo info,
                           std::shared_ptr<Communicator> under)
    : worlds_(worlds), under_(std::move(under)), info_(std::move(info)), name_(Tail(info_.name)) {}

Communicator::~Communicator() { counted_channels -= channels_.size(); }

CommunicatorInfo Communicator::Definition() {
  CommunicatorInfo definition = info_;
  definition.collectives = collectives_.next();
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

int32_t Communicator::WorldRank(int peer) {
  if (peer < 0 || peer >= peers()) return kUnknownPeer;
  if (info_.in_world_order) return peer;
  if (under_) return under_->WorldRank(peer);
  const std::lock_guard lock(mutex_);
  if (const auto known = world_ranks_.find(peer); known != world_ranks_.end()) return known->second;
  if (freed_) return kUnknownPeer;
  return world_ranks_[peer] = worlds_->Translate(info_.handle, PeerSide(), peer, 1)[0];
}

ChannelCounter* Communicator::CounterFor(const Shape& shape) {
  if (!HasChannel(shape)) return nullptr;
  if (shape.action == Action::kCollective) return &collectives_;
  const uint64_t channel = static_cast<uint64_t>(shape.tag) << 32 |
                           static_cast<uint64_t>(shape.peer) << 1 |
                           (shape.action == Action::kSend ? 1 : 0);
  const std::lock_guard lock(mutex_);
  if (const auto known = channels_.find(channel); known != channels_.end()) return &known->second;
  // Closed for good: a channel refused once would start from the wrong number later.
  channels_closed_ = channels_closed_ || counted_channels >= kMaxCountedChannels;
  if (channels_closed_) return nullptr;
  ChannelCounter& counter = channels_[channel];
  ++counted_channels;
  return &counter;
}

void Communicator::KeepPeer(int peer) {
  if (WorldRank(peer) == kUnknownPeer) keeps_all_peers_ = true;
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
