#pragma once

#include <array>

#include "collector/call_recorder.h"
#include "preload/mpi/communicator.h"

namespace libprof::mpi {

// Translates a peer and a tag, as the program gave them, into their OperationChannel. Each thread
// has its own. A channel that the thread has used lately costs no lock and no call of MPI.
class ChannelCache {
 public:
  ChannelCache(const Abi& abi, int32_t own_rank) : abi_(abi), own_rank_(own_rank) {}

  // `communicator` is the key's, or null.
  [[gnu::always_inline]] OperationChannel Of(const ShapeKey& key, Communicator* communicator) {
    const Action action = key.action();
    const int32_t tag = key.tag();
    if ((action != Action::kSend && action != Action::kReceive) || (key.peer() | tag) < 0)
      return OfOther(key, communicator);
    const auto [entry, block, index] = PlaceOf(key.communicator(), key.peer(), action, tag);
    if (entry->block != block || entry->communicator != key.communicator()) [[unlikely]]
      Fill(*entry, key, block, *communicator);
    return {entry->peer, tag, entry->counters != nullptr ? entry->counters + index : nullptr};
  }

  // The same for a send or a receive whose channel is in the cache. For any other, the result has
  // no counter.
  [[gnu::always_inline]] OperationChannel Known(uint32_t communicator, int32_t peer, Action action,
                                                int32_t tag) noexcept {
    if ((peer | tag) < 0) return {};
    const auto [entry, block, index] = PlaceOf(communicator, peer, action, tag);
    if (entry->block != block || entry->communicator != communicator || entry->counters == nullptr)
      return {};
    return {entry->peer, tag, entry->counters + index};
  }

  // For any argument that names a peer.
  int32_t WorldPeer(int32_t peer, Communicator* communicator) const;
  int32_t TagOf(int32_t tag) const { return tag == abi_.any_tag ? kAnyTag : std::max(tag, kNoTag); }

 private:
  // The id of a communicator is never used again, so an entry never goes wrong.
  struct Entry {
    uint64_t block = 0;
    uint32_t communicator = 0;
    int32_t peer = 0;
    ChannelCounter* counters = nullptr;
  };

  struct Place {
    Entry* entry;
    uint64_t block;
    size_t index;
  };

  // The blocks of one peer are neighbours here, so they never push each other out.
  [[gnu::always_inline]] Place PlaceOf(uint32_t communicator, int32_t peer, Action action,
                                       int32_t tag) noexcept {
    const auto [block, index] = Communicator::CounterPlace(peer, action, tag);
    const uint32_t home = (static_cast<uint32_t>(block >> 8) + (communicator << 12)) * 0x9e3779b1U;
    return {&entries_[((home >> 22) + (block & 0xff)) % entries_.size()], block, index};
  }

  OperationChannel OfOther(const ShapeKey& key, Communicator* communicator) const;
  static void Fill(Entry& entry, const ShapeKey& key, uint64_t block, Communicator& communicator);

  const Abi& abi_;
  const int32_t own_rank_;  // In the world.
  std::array<Entry, 1024> entries_{};
};

}  // namespace libprof::mpi
