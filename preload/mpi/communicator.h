#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "collector/shape_cache.h"
#include "preload/mpi/library.h"
#include "proto/messages.h"

namespace libprof::mpi {

// What we know of one communicator. It may outlive MPI's, for the sake of open requests.
//
// Threads: any thread may call anything.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  Communicator(const Library& library, CommunicatorInfo info);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  const CommunicatorInfo& info() const noexcept { return info_; }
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

  // For before MPI frees it, if an open wildcard receive may yet name any peer.
  void TranslateAllPeers();
  void MarkFreed();

 private:
  Library::Side PeerSide() const noexcept {
    return is_inter() ? Library::Side::kRemote : Library::Side::kLocal;
  }

  const Library& library_;
  const CommunicatorInfo info_;

  std::atomic<uint64_t> children_ = 0;
  ChannelCounter collectives_;

  std::mutex mutex_;  // Guards all below.
  tsl::robin_map<int, int32_t> world_ranks_;
  std::unordered_map<uint64_t, ChannelCounter> channels_;  // Its nodes never move.
  bool channels_closed_ = false;
  bool freed_ = false;
};

}  // namespace libprof::mpi
