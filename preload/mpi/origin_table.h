#pragma once

#include <tsl/robin_map.h>

#include <mutex>
#include <optional>

#include "collector/spin_lock.h"
#include "preload/mpi/operation.h"
#include "proto/scatter.h"

namespace libprof::mpi {

// Where each live datatype and persistent request was made, as a small number for each place. The
// events that make and free them then repeat, as handles would not.
//
// Threads: any, at once only if `concurrent`.
class OriginTable {
 public:
  explicit OriginTable(bool concurrent) : lock_(concurrent) {}

  // The operations to record.
  Operation Hold(Handle object, uintptr_t site) {
    const std::lock_guard lock(lock_);
    const uint32_t origin = origins_.try_emplace(site, origins_.size()).first->second;
    objects_[object] = origin;
    return {.action = Action::kHold, .tag = origin};
  }

  std::optional<Operation> LetGo(Handle object) {
    const std::lock_guard lock(lock_);
    const auto entry = objects_.find(object);
    if (entry == objects_.end()) return std::nullopt;
    const Operation operation{.action = Action::kLetGo, .tag = entry->second};
    objects_.erase(object);
    return operation;
  }

 private:
  SpinLock lock_;
  tsl::robin_map<uintptr_t, uint32_t, Scatter> origins_;
  tsl::robin_map<Handle, uint32_t, Scatter> objects_;
};

}  // namespace libprof::mpi
