#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "preload/handle_epoch.h"
#include "preload/mpi/communicator.h"
#include "preload/mpi/open_requests.h"
#include "proto/scatter.h"

namespace libprof::mpi {

// The process's communicators by handle, each under a key that all its members work out alike
// without talking. Handles passed here are Object keys.
//
// Threads: any thread may call anything.
class CommunicatorTable {
 public:
  using Pointer = std::shared_ptr<Communicator>;

  CommunicatorTable(const Library& library, Worlds& worlds, OpenRequests& requests);

  // Before anything is added, in a world that was spawned.
  void SetWorld(uint32_t world) { world_ = world; }

  // Null if the handle is not known. Safe for a handle that MPI has not accepted.
  Pointer Find(Handle handle);

  // The live ones in order of id, from after that one and round again.
  std::vector<Pointer> List(uint32_t after_id, size_t most);

  // For a handle that MPI accepted in a call which began at `begin_ticks`. One whose creation we
  // did not see is keyed by its members alone.
  Pointer FindOrAdopt(Handle handle, uint64_t begin_ticks);

  // Made by a call of every member of `parent`. Null if this process got MPI_COMM_NULL.
  Pointer AddChild(Communicator& parent, Handle handle, std::string_view origin);

  // The same, for a copy. It asks MPI nothing, since a nonblocking copy may not be ready.
  Pointer AddCopy(Communicator& parent, Handle handle, std::string_view origin);

  // Made by a call of its own members only. `salt` is whatever else they all passed.
  Pointer AddByMembers(Handle handle, uint64_t salt, std::string_view origin);

  // Between the two sides of a spawn, which know nothing of each other but their sizes.
  Pointer AddSpawned(Handle handle, std::string_view origin);

  // A window or a file.
  Pointer AddOver(Communicator& parent, const Object& object, std::string_view origin,
                  std::string_view name);

  // Something over `parent` with no handle. Its key comes from `salt`.
  Pointer Derive(Communicator& parent, uint64_t salt, std::string_view origin);

  // How many of this kind the process has made before.
  uint64_t CountCreation(uint64_t kind);

  // Before MPI frees a handle. Returns the id to give Remove, or 0 if the handle is not known.
  // `threaded`: whether another thread may be in a call on it.
  uint32_t PrepareRemoval(Handle handle, bool threaded);

  // After MPI has freed it, by when another thread may have been given the handle. Null if the
  // communicator is long gone.
  Pointer Remove(Handle handle, uint32_t id);

 private:
  struct Retired {
    Pointer communicator;
    uint64_t freed_ticks;
  };

  CommunicatorInfo Describe(Handle handle, std::string_view origin) const;
  uint64_t HashMembers(const CommunicatorInfo& info, bool first_only) const;
  Pointer Adopt(Handle handle);
  Pointer Make(CommunicatorInfo info, Pointer under);
  Pointer Add(CommunicatorInfo info, Pointer under = nullptr);
  void Retire(Pointer communicator);

  const Library& library_;
  Worlds& worlds_;
  OpenRequests& requests_;
  uint32_t world_ = 0;
  std::atomic<bool> may_span_worlds_ = false;  // Only through an intercommunicator can one come to.
  std::atomic<uint32_t> last_id_ = 0;

  std::mutex mutex_;  // Guards all below. Never held across a call into MPI.
  tsl::robin_map<Handle, Pointer, Scatter> live_;
  std::map<uint32_t, Pointer> live_by_id_;
  std::deque<Retired> retired_;
  tsl::robin_map<uint64_t, uint64_t> creations_;  // By members and salt.
};

}  // namespace libprof::mpi
