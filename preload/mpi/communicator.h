#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "collector/channel_counter.h"
#include "preload/mpi/worlds.h"
#include "proto/buffer_layout.h"
#include "proto/messages.h"
#include "proto/numbers.h"

namespace libprof::mpi {

// A communicator, window or file, by the handle that the program has.
struct Object {
  ObjectKind kind;
  Handle handle;

  static Object At(ObjectKind kind, const void* place, const Abi& abi) noexcept {
    return {kind, kind == ObjectKind::kFile ? *static_cast<const Handle*>(place)
                                            : abi.HandleAt(place, 0)};
  }

  // Unique among all three kinds. A file's handle is a pointer in every ABI.
  Handle Key(const Abi& abi) const noexcept {
    return kind == ObjectKind::kFile ? handle | Handle{1} << 63 : abi.Clean(handle);
  }
};

// What we know of one communicator. It may outlive MPI's, for the sake of open requests. Windows,
// files and other things with an order of their own are made over a communicator, and have its
// ranks.
//
// Threads: any thread may call anything.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  // `worlds` may be null if no peer's world rank is ever asked for.
  Communicator(Worlds* worlds, CommunicatorInfo info, std::shared_ptr<Communicator> under);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // The name in info() is the first that the communicator had. Definition returns the latest.
  const CommunicatorInfo& info() const noexcept { return info_; }
  CommunicatorInfo Definition();
  void Rename(std::string_view name);
  bool is_inter() const noexcept { return info_.remote_size != 0; }
  int rank() const noexcept { return static_cast<int>(info_.rank); }
  int size() const noexcept { return static_cast<int>(info_.size); }
  // How many ranks a peer argument can name.
  int peers() const noexcept { return is_inter() ? static_cast<int>(info_.remote_size) : size(); }

  int32_t WorldRank(int peer) {
    if (peer < 0 || peer >= peers()) return kUnknownPeer;
    return info_.in_world_order ? peer : Translate(peer);
  }

  ChannelCounter& collectives() noexcept { return collectives_; }

  // The counters of messages come in blocks. This is a channel's block, whose lowest byte rises
  // with the tag, and its index there.
  [[gnu::always_inline]] static std::pair<uint64_t, size_t> CounterPlace(int32_t peer,
                                                                         Action action,
                                                                         int32_t tag) noexcept {
    const auto counter = static_cast<uint32_t>(CounterOf(tag));
    return {static_cast<uint64_t>(peer) << 9 | (action == Action::kSend ? 0x100U : 0) |
                counter / kCountersInBlock,
            counter % kCountersInBlock};
  }
  // Null if the process has more blocks than are counted.
  ChannelCounter* CountersAt(uint64_t block);

  // Counts the communicators made from this one, which every member does in the same order.
  uint64_t NextChild() noexcept { return children_++; }

  // Before a request is posted on it.
  void NoteRequest() noexcept { has_had_requests_ = true; }
  bool has_had_requests() const noexcept { return has_had_requests_; }

  // Says that `peer`, or any if it is not a rank, may be asked for after MPI has freed this.
  void KeepPeer(int peer);
  // Before MPI frees it. `in_use`: whether a call that is open may yet name any peer.
  void PrepareForFree(bool in_use);
  void MarkFreed();

 private:
  static constexpr size_t kCountersInBlock = 4;
  using Block = std::array<ChannelCounter, kCountersInBlock>;

  int32_t Translate(int peer);
  Library::Side PeerSide() const noexcept {
    return is_inter() ? Library::Side::kRemote : Library::Side::kLocal;
  }

  Worlds* const worlds_;
  const std::shared_ptr<Communicator> under_;
  std::atomic<bool> keeps_all_peers_ = false;
  std::atomic<bool> has_had_requests_ = false;
  const CommunicatorInfo info_;

  std::atomic<uint64_t> children_ = 0;
  ChannelCounter collectives_;

  std::mutex mutex_;  // Guards all below.
  tsl::robin_map<int, int32_t> world_ranks_;
  std::unordered_map<uint64_t, Block> channels_;  // Its nodes never move.
  std::string name_;
  uint32_t renamings_ = 0;
  bool channels_closed_ = false;
  bool freed_ = false;
};

}  // namespace libprof::mpi
