#pragma once

#include <atomic>

#include "collector/spin_lock.h"
#include "preload/handle_epoch.h"
#include "preload/mpi/handle_cache.h"
#include "preload/mpi/library.h"
#include "proto/events.h"

namespace libprof::mpi {

// When each datatype handle was last freed. A type is sized only after its call has returned, by
// when another thread, or a callback, may have freed it.
//
// Threads: any, at once only if `concurrent`.
class FreedTypes {
 public:
  explicit FreedTypes(bool concurrent) : lock_(concurrent) {}

  // Before MPI frees it, in a call that began at `ticks`.
  void Add(Handle type, uint64_t ticks) noexcept;

  // It rises when that handle is freed, and now and then when another is.
  [[gnu::always_inline]] uint64_t EpochOf(Handle type) const noexcept {
    return epochs_[IndexOf(type)].load(std::memory_order_acquire);
  }

 private:
  friend class TypeSizes;

  static constexpr size_t kSlots = 1024;

  struct Slot {
    Handle type = 0;
    uint64_t ticks = 0;
    uint64_t others_ticks = 0;  // Of the last of all other handles that have this slot.
  };

  // Only the low half counts, so the handle need not be clean.
  static size_t IndexOf(Handle type) noexcept {
    return static_cast<uint32_t>(type) * 0x9e3779b1U >> 22;
  }

  SpinLock lock_;
  std::array<std::atomic<uint64_t>, kSlots> epochs_{};
  std::array<Slot, kSlots> slots_{};
};

// One thread's sizes of datatypes.
class TypeSizes {
 public:
  TypeSizes(const Library& library, FreedTypes& freed) : library_(library), freed_(freed) {}

  // For a clean handle that a call which began at `begin_ticks` has accepted. kNoBytes if it has
  // been freed since.
  [[gnu::always_inline]] uint64_t Of(Handle type, uint64_t begin_ticks) noexcept {
    const uint64_t* size = sizes_.Find(type, Epoch(type));
    return size != nullptr ? *size : Ask(type, begin_ticks);
  }

  const Library& library() const noexcept { return library_; }

 private:
  uint64_t Epoch(Handle type) const noexcept {
    return freed_.EpochOf(type) + handle_epoch.load(std::memory_order_acquire);
  }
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
