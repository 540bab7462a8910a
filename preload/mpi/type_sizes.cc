#include "preload/mpi/type_sizes.h"

#include <algorithm>
#include <mutex>

namespace libprof::mpi {

void FreedTypes::Add(Handle type, uint64_t ticks) noexcept {
  const std::lock_guard lock(lock_);
  Slot& slot = slots_[IndexOf(type)];
  if (slot.type != type) slot = {type, 0, std::max(slot.ticks, slot.others_ticks)};
  slot.ticks = ticks;
  epochs_[IndexOf(type)].store(EpochOf(type) + 1, std::memory_order_release);
}

// Under the lock, so that no thread can begin to free the type while MPI is asked.
uint64_t TypeSizes::Ask(Handle type, uint64_t begin_ticks) noexcept {
  const std::lock_guard lock(freed_.lock_);
  const FreedTypes::Slot& slot = freed_.slots_[FreedTypes::IndexOf(type)];
  if ((slot.type == type ? slot.ticks : slot.others_ticks) > begin_ticks) return kNoBytes;
  return sizes_.Put(type, Epoch(type), library_.TypeSize(type));
}

}  // namespace libprof::mpi
