#pragma once

#include <atomic>

#include "collector/spin_lock.h"
#include "preload/mpi/handle_cache.h"
#include "preload/mpi/library.h"
#include "proto/events.h"

namespace libprof::mpi {

// Advancing it makes every thread forget the sizes of datatypes.
[[gnu::visibility("hidden")]] alignas(64) inline std::atomic<uint64_t> type_epoch = 1;

// When each datatype handle was last freed. A type is sized only after its call has returned, by
// when another thread, or a callback, may have freed it.
//
// Threads: any, at once only if `concurrent`.
class FreedTypes {
 public:
  explicit FreedTypes(bool concurrent) : lock_(concurrent) {}

  // Before MPI frees it, in a call that began at `ticks`.
  void Add(Handle type, uint64_t ticks) noexcept;

 private:
  friend class TypeSizes;

  struct Slot {
    Handle type = 0;
    uint64_t ticks = 0;
    uint64_t others_ticks = 0;  // Of the last of all other handles that have this slot.
  };

  Slot& SlotOf(Handle type) noexcept { return slots_[HandleHash()(type) % slots_.size()]; }

  SpinLock lock_;
  std::array<Slot, 1024> slots_{};
};

// One thread's sizes of datatypes.
class TypeSizes {
 public:
  TypeSizes(const Library& library, FreedTypes& freed) : library_(library), freed_(freed) {}

  // For a clean handle that a call which began at `begin_ticks` has accepted. kNoBytes if it has
  // been freed since.
  [[gnu::always_inline]] uint64_t Of(Handle type, uint64_t begin_ticks) noexcept {
    const uint64_t* size = sizes_.Find(type, type_epoch.load(std::memory_order_acquire));
    return size != nullptr ? *size : Ask(type, begin_ticks);
  }

  const Library& library() const noexcept { return library_; }

 private:
  [[gnu::noinline]] uint64_t Ask(Handle type, uint64_t begin_ticks) noexcept;

  const Library& library_;
  FreedTypes& freed_;
  HandleCache<uint64_t, 6> sizes_;
};

// Sizes the buffers of one call.
class Sizer {
 public:
  Sizer(TypeSizes& sizes, const Abi& abi, uint64_t begin_ticks)
      : sizes_(sizes), abi_(abi), begin_ticks_(begin_ticks) {}

  const Library& library() const noexcept { return sizes_.library(); }
  const Abi& abi() const noexcept { return abi_; }

  // The type is not looked at where the count is 0: it may then be null.
  [[gnu::always_inline]] uint64_t Bytes(int64_t count, Handle type) noexcept {
    if (count <= 0) return 0;
    const uint64_t size = sizes_.Of(abi_.Clean(type), begin_ticks_);
    if (size == kNoBytes) [[unlikely]]
      failure_ = kNoBytes;
    return static_cast<uint64_t>(count) * size;
  }

  // A sum of Bytes, or kNoBytes if a type could not be sized.
  uint64_t Checked(uint64_t bytes) const noexcept { return bytes | failure_; }

 private:
  TypeSizes& sizes_;
  const Abi& abi_;
  const uint64_t begin_ticks_;
  uint64_t failure_ = 0;
};

}  // namespace libprof::mpi
