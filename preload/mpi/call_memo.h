#pragma once

#include <array>

#include "collector/thread_recorder.h"
#include "preload/mpi/communicator.h"

namespace libprof::mpi {

// The arguments that decide a call's shape, untouched.
//
// Here and all along the hot path, fields are whole words. The compiler reads neighbouring ints
// with one load, and a load that spans two fresh stores waits for every store before them, among
// which is the last message's to another core.
struct Arguments {
  Handle comm = 0;
  int64_t peer = kNoArgument;
  int64_t tag = kNoArgument;
  int64_t count = 0;
  Handle type = 0;
};

// What became of one thread's recent calls, by site and arguments. A call that repeats one is
// recorded with a single look-up and no question to MPI.
class CallMemo {
 public:
  struct alignas(64) Entry {
    uint64_t era;
    Handle comm;
    uint64_t peer_and_tag;
    int64_t count;
    Handle type;
    KnownShape shape;
    ChannelCounter* counter;
    Communicator* communicator;
    ShapeKey key;
  };
  static_assert(sizeof(Entry) == 128);

  // An entry holds for one `era`, which must change with the chunk and whenever a handle is freed.
  [[gnu::always_inline]] const Entry* Find(const Function* function, uintptr_t return_address,
                                           const Arguments& arguments,
                                           uint64_t era) const noexcept {
    const Entry& entry = entries_[Slot(return_address, arguments)];
    if (entry.era == era && entry.key.return_address == return_address &&
        entry.key.function == function && entry.comm == arguments.comm &&
        entry.peer_and_tag == PeerAndTag(arguments) && entry.count == arguments.count &&
        entry.type == arguments.type) [[likely]] {
      return &entry;
    }
    return nullptr;
  }

  void Put(const Arguments& arguments, uint64_t era, const CachedShape& shape,
           Communicator* communicator) noexcept {
    entries_[Slot(shape.key.return_address, arguments)] = {.era = era,
                                                           .comm = arguments.comm,
                                                           .peer_and_tag = PeerAndTag(arguments),
                                                           .count = arguments.count,
                                                           .type = arguments.type,
                                                           .shape = KnownShape(shape.id),
                                                           .counter = shape.counter,
                                                           .communicator = communicator,
                                                           .key = shape.key};
  }

 private:
  static constexpr int kSlotBits = 9;

  [[gnu::always_inline]] static uint64_t PeerAndTag(const Arguments& arguments) noexcept {
    return static_cast<uint64_t>(arguments.tag) << 32 | static_cast<uint32_t>(arguments.peer);
  }

  // Two calls that share a slot only cost each other the slower path.
  [[gnu::always_inline]] static size_t Slot(uintptr_t return_address,
                                            const Arguments& arguments) noexcept {
    return ((return_address ^ arguments.comm) * 0x9e3779b97f4a7c15 +
            PeerAndTag(arguments) * 0xc2b2ae3d27d4eb4f +
            static_cast<uint64_t>(arguments.count) * 0xd6e8feb86659fd93) >>
           (64 - kSlotBits);
  }

  std::array<Entry, size_t{1} << kSlotBits> entries_{};
};

}  // namespace libprof::mpi
