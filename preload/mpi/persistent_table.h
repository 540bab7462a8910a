#pragma once

#include <tsl/robin_map.h>

#include <memory>
#include <mutex>
#include <optional>

#include "collector/spin_lock.h"
#include "preload/mpi/operation.h"
#include "proto/scatter.h"

namespace libprof::mpi {

// What each persistent request does when it is started.
//
// Threads: any, at once only if `concurrent`.
class PersistentTable {
 public:
  struct Plan {
    Operation operation;
    std::shared_ptr<Communicator> communicator;  // The operation's, which MPI may free meanwhile.
  };

  explicit PersistentTable(bool concurrent) : lock_(concurrent) {}

  // For a HandleCache of what Find returns.
  uint64_t epoch() const noexcept { return epoch_.load(std::memory_order_acquire); }

  void Add(Handle request, Plan plan) {
    const std::lock_guard lock(lock_);
    if (!plans_.insert_or_assign(request, std::move(plan)).second) Advance();
  }

  // Its communicator lasts until the plan is taken.
  std::optional<Operation> Find(Handle request) noexcept {
    const std::lock_guard lock(lock_);
    const auto entry = plans_.find(request);
    return entry != plans_.end() ? std::optional(entry->second.operation) : std::nullopt;
  }

  // Removes the plan. Null if there is none.
  std::shared_ptr<Communicator> Take(Handle request) noexcept {
    const std::lock_guard lock(lock_);
    const auto entry = plans_.find(request);
    if (entry == plans_.end()) return nullptr;
    std::shared_ptr<Communicator> communicator = std::move(entry.value().communicator);
    plans_.erase(request);  // By iterator, it would search the table for the next entry.
    Advance();
    return communicator;
  }

 private:
  void Advance() noexcept { epoch_.store(epoch() + 1, std::memory_order_release); }

  std::atomic<uint64_t> epoch_ = 1;
  SpinLock lock_;
  tsl::robin_map<Handle, Plan, Scatter> plans_;
};

}  // namespace libprof::mpi
