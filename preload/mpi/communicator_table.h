#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "preload/mpi/communicator.h"

namespace libprof::mpi {

// The process's communicators by handle, each under a key that all its members work out alike
// without talking. Handles passed here are Clean.
//
// Threads: any thread may call anything.
class CommunicatorTable {
 public:
  using Pointer = std::shared_ptr<Communicator>;

  explicit CommunicatorTable(const Library& library);

  // Changes whenever a handle that was known comes to mean something else.
  uint64_t epoch() const noexcept { return epoch_.load(std::memory_order_acquire); }

  // Null if the handle is not known. Safe for a handle that MPI has not accepted.
  Pointer Find(Handle handle);

  // For a handle that MPI accepted in a call which began at `begin_ticks`. One whose creation we
  // did not see is keyed by its members alone.
  Pointer FindOrAdopt(Handle handle, uint64_t begin_ticks);

  // Made by a call of every member of `parent`. Null if this process got MPI_COMM_NULL.
  Pointer AddChild(Communicator& parent, Handle handle, std::string_view origin);

  // The same, for a copy. It asks MPI nothing, since a nonblocking copy may not be ready.
  Pointer AddCopy(Communicator& parent, Handle handle, std::string_view origin);

  // Made by a call of its own members only. `salt` is whatever else they all passed.
  Pointer AddByMembers(Handle handle, uint64_t salt, std::string_view origin);

  // Forgets `freed`, unless another thread has been given its handle since.
  void Remove(const Communicator& freed);

 private:
  struct Retired {
    Pointer communicator;
    uint64_t freed_ticks;
  };

  CommunicatorInfo Describe(Handle handle, std::string_view origin) const;
  uint64_t HashMembers(const CommunicatorInfo& info, bool first_only) const;
  Pointer Add(CommunicatorInfo info);
  void Retire(Pointer communicator);

  const Library& library_;
  std::atomic<uint64_t> epoch_ = 1;

  std::mutex mutex_;  // Guards all below. Never held across a call into MPI.
  tsl::robin_map<Handle, Pointer, HandleHash> live_;
  std::vector<Retired> retired_;
  tsl::robin_map<uint64_t, uint64_t> creations_;  // By members and salt.
  uint32_t last_id_ = 0;
};

}  // namespace libprof::mpi
