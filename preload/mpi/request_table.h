#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "preload/mpi/communicator.h"

namespace libprof::mpi {

// An operation that was posted and has not been seen to complete.
struct Request {
  ShapeKey key;
  uint64_t id;
  Communicator* communicator;  // Has this request among its users. May be null.
  ChannelCounter* counter;
  const void* thread;
  uint32_t chunk_stamp;  // Of the chunk that holds its posting.
};

// Open requests by handle. A handle may stand for several at once: MPI libraries give all sends
// that finished at once the same one, and give a handle to another thread as soon as it is
// complete, before our wrapper has seen that.
//
// Threads: any, at once only if `concurrent`.
class RequestTable {
 public:
  explicit RequestTable(bool concurrent);

  // The id of the request posted last.
  uint64_t newest() const noexcept { return newest_.load(std::memory_order_relaxed); }

  // Gives the request its id, which it returns.
  uint64_t Add(Handle handle, const Request& request);

  // Moves to `taken` the request that `thread` has just completed, in a call that began when the
  // newest request was `newest`. The caller then answers for its use of the communicator.
  bool Take(Handle handle, uint64_t newest, const void* thread, Request& taken) noexcept;

  // Copies up to `most` open receives, each with a use of its communicator that the caller answers
  // for, and returns how many are open in all.
  size_t ListReceives(size_t most, std::vector<Request>& listed);

 private:
  // In a ring of the requests that share a handle, or in the free list.
  struct Node {
    Request request;
    uint32_t older;
    uint32_t newer;
  };
  struct Ring {
    uint32_t oldest;
    uint32_t size;
  };
  using Rings = tsl::robin_map<Handle, Ring, HandleHash>;

  std::unique_lock<std::mutex> Lock() noexcept;
  void Unlink(Rings::iterator ring, uint32_t index) noexcept;

  const bool concurrent_;
  std::atomic<uint64_t> newest_ = 0;
  std::mutex mutex_;
  Rings rings_;
  std::vector<Node> nodes_;
  uint32_t first_free_;
  size_t open_receives_ = 0;
};

}  // namespace libprof::mpi
