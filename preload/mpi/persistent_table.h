#pragma once

#include <tsl/robin_map.h>

#include <memory>
#include <mutex>
#include <optional>

#include "preload/mpi/operation.h"

namespace libprof::mpi {

// What each persistent request does when it is started.
//
// Threads: any.
class PersistentTable {
 public:
  struct Plan {
    Operation operation;
    std::shared_ptr<Communicator> communicator;  // The operation's, which MPI may free meanwhile.
  };

  void Add(Handle request, Plan plan) {
    const std::lock_guard lock(mutex_);
    plans_[request] = std::move(plan);
  }

  std::optional<Plan> Find(Handle request) {
    const std::lock_guard lock(mutex_);
    const auto entry = plans_.find(request);
    return entry != plans_.end() ? std::optional(entry->second) : std::nullopt;
  }

  void Remove(Handle request) {
    const std::lock_guard lock(mutex_);
    plans_.erase(request);
  }

 private:
  std::mutex mutex_;
  tsl::robin_map<Handle, Plan, HandleHash> plans_;
};

}  // namespace libprof::mpi
