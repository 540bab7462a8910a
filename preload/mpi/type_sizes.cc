#include "preload/mpi/type_sizes.h"

#include "collector/clock.h"
#include "collector/guards.h"
#include "proto/events.h"

namespace libprof::mpi {

void FreedTypes::Add(Handle type) noexcept {
  constexpr size_t kMaxHandles = 4096;
  const ErrnoGuard errno_guard;
  const std::lock_guard lock(mutex_);
  if (ticks_.size() == kMaxHandles) {
    ticks_.clear();
    forgotten_ticks_ = last_ticks_;
  }
  last_ticks_ = Clock::Now();
  try {
    ticks_[type] = last_ticks_;
  } catch (const std::exception&) {
    forgotten_ticks_ = last_ticks_;
  }
}

uint64_t Sizer::Bytes(int64_t count, Handle type) {
  if (count <= 0) return 0;
  const std::lock_guard lock(freed_.mutex_);
  if (freed_.last_ticks_ > begin_ticks_) {
    const auto freed = freed_.ticks_.find(abi().Clean(type));
    failed_ = failed_ || (freed != freed_.ticks_.end() ? freed->second : freed_.forgotten_ticks_) >
                             begin_ticks_;
  }
  return failed_ ? 0 : static_cast<uint64_t>(count) * library_.TypeSize(type);
}

uint64_t Sizer::Checked(uint64_t bytes) const noexcept { return failed_ ? kNoBytes : bytes; }

}  // namespace libprof::mpi
