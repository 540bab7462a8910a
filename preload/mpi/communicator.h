#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "collector/shape_cache.h"
#include "preload/mpi/worlds.h"
#include "proto/messages.h"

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

  // Its name here is the first. Definition has the latest.
  const CommunicatorInfo& info() const noexcept { return info_; }
  CommunicatorInfo Definition();
  void Rename(std::string_view name);
  bool is_inter() const noexcept { return info_.remote_size != 0; }
  int rank() const noexcept { return static_cast<int>(info_.rank); }
  int size() const noexcept { return static_cast<int>(info_.size); }
  // How many ranks a peer argument can name.
  int peers() const noexcept { return is_inter() ? static_cast<int>(info_.remote_size) : size(); }

  int32_t WorldRank(int peer);

  // Null if the shape has no channel, or if the process has more channels than are counted.
  ChannelCounter* CounterFor(const Shape& shape);

  // Counts the communicators made from this one, which every member does in the same order.
  uint64_t NextChild() noexcept { return children_++; }

  // Says that `peer`, or any if it is not a rank, may be asked for after MPI has freed this.
  void KeepPeer(int peer);
  // Before MPI frees it. `in_use`: whether a call or request that is open may yet name any peer.
  void PrepareForFree(bool in_use);
  void MarkFreed();

  // The RequestTable's, and guarded by its lock.
  struct {
    size_t open = 0;
    std::shared_ptr<Communicator> pin;  // Itself, if it must last until none is open.
  } requests;

 private:
  Library::Side PeerSide() const noexcept {
    return is_inter() ? Library::Side::kRemote : Library::Side::kLocal;
  }

  Worlds* const worlds_;
  const std::shared_ptr<Communicator> under_;
  std::atomic<bool> keeps_all_peers_ = false;
  const CommunicatorInfo info_;

  std::atomic<uint64_t> children_ = 0;
  ChannelCounter collectives_;

  std::mutex mutex_;  // Guards all below.
  tsl::robin_map<int, int32_t> world_ranks_;
  std::unordered_map<uint64_t, ChannelCounter> channels_;  // Its nodes never move.
  std::string name_;
  uint32_t renamings_ = 0;
  bool channels_closed_ = false;
  bool freed_ = false;
};

}  // namespace libprof::mpi
