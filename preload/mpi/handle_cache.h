#pragma once

#include <array>

#include "preload/mpi/abi.h"
#include "proto/scatter.h"

namespace libprof::mpi {

// What one thread has lately found out about some handles. An entry holds for one `epoch`, which is
// never 0 and must change whenever a handle may have come to mean something else.
template <typename Value, int kSlotBits>
class HandleCache {
 public:
  [[gnu::always_inline]] const Value* Find(Handle handle, uint64_t epoch) const noexcept {
    const Entry& entry = entries_[SlotOf(handle, kSlotBits)];
    return entry.handle == handle && entry.epoch == epoch ? &entry.value : nullptr;
  }

  const Value& Put(Handle handle, uint64_t epoch, Value value) noexcept {
    return (entries_[SlotOf(handle, kSlotBits)] = {handle, epoch, std::move(value)}).value;
  }

 private:
  struct Entry {
    Handle handle = 0;
    uint64_t epoch = 0;
    Value value{};
  };

  std::array<Entry, size_t{1} << kSlotBits> entries_{};
};

}  // namespace libprof::mpi
