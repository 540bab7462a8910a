#pragma once

#include <array>

#include "collector/shape_table.h"
#include "preload/mpi/operation.h"
#include "proto/scatter.h"

namespace libprof::mpi {

// The raw arguments that decide an operation's shape. A probe may put any words here, provided that
// the same words always mean the same shape at one site.
struct MemoKey {
  Handle comm = 0;
  uint64_t ends = 0;
  uint64_t count = 0;
  Handle type = 0;
};

// Caches the shapes of one thread's recent operations, by site and raw arguments, so that an
// operation that repeats is recorded with a single look-up. The memo is only a short cut:
// everything in it can also be found without it.
class CallMemo {
 public:
  struct alignas(64) Entry {
    uint64_t era;
    MemoKey key;
    const ShapeTable::Entry* shape;
    Communicator* communicator;
    uint64_t weight;  // Of its tag.
  };

  // An entry is valid for one `era`, which is never 0. The era must change when the entry's shape
  // is gone, and when one of its handles may have come to mean something else.
  [[gnu::always_inline]] const Entry* Find(const Function* function, uintptr_t return_address,
                                           const MemoKey& key, uint64_t era) const noexcept {
    const Entry& entry = entries_[Slot(return_address, key)];
    if (entry.era == era && entry.key.comm == key.comm && entry.key.ends == key.ends &&
        entry.key.count == key.count && entry.key.type == key.type &&
        entry.shape->key.return_address == return_address && entry.shape->key.function == function)
        [[likely]]
      return &entry;
    return nullptr;
  }

  void Put(const Entry& entry) noexcept {
    entries_[Slot(entry.shape->key.return_address, entry.key)] = entry;
  }

  // The same for messages whose shape varies. Their key has flags in place of the peer and the tag,
  // and no count.
  struct Varying {
    uint64_t era;
    Handle comm;
    uint64_t flags;
    Handle type;
    uintptr_t return_address;
    const Function* function;
    ShapeTable::Family* family;
    Communicator* communicator;
    uint64_t type_bytes;
  };

  [[gnu::always_inline]] const Varying* FindVarying(const Function* function,
                                                    uintptr_t return_address, const MemoKey& key,
                                                    uint64_t era) const noexcept {
    const Varying& entry = varying_[Slot(return_address, {key.comm}) % varying_.size()];
    if (entry.era == era && entry.comm == key.comm && entry.flags == key.ends &&
        entry.type == key.type && entry.return_address == return_address &&
        entry.function == function)
      return &entry;
    return nullptr;
  }

  void Put(const Varying& entry) noexcept {
    varying_[Slot(entry.return_address, {entry.comm}) % varying_.size()] = entry;
  }

 private:
  static constexpr int kSlotBits = 10;

  // Two operations that share a slot only cost each other the short cut.
  [[gnu::always_inline]] static size_t Slot(uintptr_t return_address, const MemoKey& key) noexcept {
    return SlotOf(return_address + key.comm + key.count * 0x01000193 + key.ends * 0x2f0b4c47,
                  kSlotBits);
  }

  std::array<Entry, size_t{1} << kSlotBits> entries_{};
  std::array<Varying, 128> varying_{};
};

}  // namespace libprof::mpi
