// Decides how one thread's operations are stored. While a site's arguments repeat, each set of them
// is a shape, and an operation is the shape's id. Once they do not, the site gets one shape that
// varies, and a operation is that id and the differences from the operation before.
#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <bit>
#include <memory>

#include "collector/channel_counter.h"
#include "collector/function.h"
#include "proto/event_encoder.h"
#include "proto/scatter.h"

namespace libprof {

// A Shape as the hot path sees it, before anything is looked up or translated.
//
// Fields are whole 64-bit words, here and all along the hot path. The compiler would read two
// neighbouring ints with one load, and a load that spans two recent stores cannot be forwarded from
// them. It stalls until all earlier stores have finished, including MPI's slow store of the last
// message into another core's cache.
struct ShapeKey {
  [[gnu::always_inline]] static constexpr uint64_t Kind(uint32_t communicator, Action action,
                                                        uint8_t flags) noexcept {
    return uint64_t{communicator} << 32 | uint64_t{flags} << 8 | static_cast<uint8_t>(action);
  }
  [[gnu::always_inline]] static constexpr uint64_t Ends(int64_t peer, int64_t tag) noexcept {
    return static_cast<uint64_t>(tag) << 32 | static_cast<uint32_t>(peer);
  }

  uint32_t communicator() const noexcept { return static_cast<uint32_t>(kind >> 32); }
  Action action() const noexcept { return static_cast<Action>(kind); }
  uint8_t flags() const noexcept { return static_cast<uint8_t>(kind >> 8); }
  int32_t peer() const noexcept { return static_cast<int32_t>(ends); }
  int32_t tag() const noexcept { return static_cast<int32_t>(ends >> 32); }

  uintptr_t return_address = 0;
  const Function* function = nullptr;
  uint64_t kind = 0;
  uint64_t ends = Ends(kNoArgument, kNoArgument);
  uint64_t bytes = kNoBytes;
  uint64_t received_bytes = kNoBytes;

  bool operator==(const ShapeKey&) const = default;
};

// In one store, as ShapeKey explains.
[[gnu::always_inline]] inline Address AddressOf(int64_t peer, int64_t tag) noexcept {
  return std::bit_cast<Address>(ShapeKey::Ends(peer, tag));
}

// A shape of the current chunk. A chunk is too small to define more shapes or sites than 16 bits
// can number.
struct ShapeId {
  ChannelCounter* counter;  // Never null.
  uint16_t id;
  uint16_t site;
  uint32_t chunk_stamp;  // An entry of any other chunk is vacant.
};

class ShapeTable {
 public:
  struct Entry : ShapeId {
    ShapeKey key;
  };
  static_assert(sizeof(Entry) == 64);

  // The operations of one site that have the same communicator, action and flags.
  struct Family {
    uint32_t chunk_stamp = 0;  // The rest is of this chunk.
    uint32_t site = 0;
    uint32_t shapes = 0;   // That repeat.
    uint32_t varying = 0;  // The id of the one that varies, or 0.
    uint8_t varies = 0;
    // Of that one's last use: its peer, tag, bytes and received bytes, as the bits of `varies`.
    std::array<uint64_t, 4> last{};
    // For how many more of the chunks that use it no shape is expected to repeat.
    uint32_t varying_chunks = 0;
  };

  // The size is fixed, so a shape that was pushed out is defined again.
  [[gnu::always_inline]] const ShapeId* Find(const ShapeKey& key,
                                             uint32_t chunk_stamp) const noexcept {
    const Entry* entry = &entries_[Home(key)];
    for (const Entry* last = entry + kProbes; entry != last; ++entry) {
      if (entry->chunk_stamp != chunk_stamp) break;
      if (entry->key == key) [[likely]]
        return entry;
    }
    return nullptr;
  }

  // For a key that Find missed.
  const ShapeId& Add(const ShapeKey& key, const ShapeId& shape) noexcept {
    Entry* const home = &entries_[Home(key)];
    Entry* entry = std::find_if(home, home + kProbes, [&](const Entry& any) {
      return any.chunk_stamp != shape.chunk_stamp;
    });
    if (entry == home + kProbes) entry = home + era_++ % kProbes;
    return *entry = {shape, key};
  }

  // The result stays valid until era() changes.
  Family* FindFamily(const ShapeKey& key) noexcept {
    const auto found = families_.find({key.return_address, key.function, key.kind});
    return found != families_.end() ? found->second.get() : nullptr;
  }
  Family& AddFamily(const ShapeKey& key) {
    if (Family* known = FindFamily(key)) return *known;
    const FamilyKey own{key.return_address, key.function, key.kind};
    return *families_.emplace(own, std::make_unique<Family>()).first->second;
  }

  // It rises whenever an Entry or a Family is gone.
  uint64_t era() const noexcept { return era_; }

  // Called between chunks. The families are limited, since some programs never stop making
  // communicators.
  void Clear() noexcept {
    ++era_;
    if (families_.size() > kMaxFamilies) families_.clear();
  }

 private:
  static constexpr int kSlotBits = 11;
  static constexpr size_t kProbes = 4;
  static constexpr size_t kMaxFamilies = 1024;

  struct FamilyKey {
    uintptr_t return_address;
    const Function* function;
    uint64_t kind;

    bool operator==(const FamilyKey&) const = default;
  };
  struct FamilyHash {
    size_t operator()(const FamilyKey& key) const noexcept {
      return Scatter()(key.return_address + key.kind + (key.kind >> 20));
    }
  };

  [[gnu::always_inline]] static size_t Home(const ShapeKey& key) noexcept {
    return ((key.return_address + key.kind) * 0x9e3779b97f4a7c15 + key.ends * 0xc2b2ae3d27d4eb4f +
            (key.bytes + (key.received_bytes << 20)) * 0xd6e8feb86659fd93) >>
           (64 - kSlotBits);
  }

  uint64_t era_ = 0;
  alignas(64) std::array<Entry, (size_t{1} << kSlotBits) + kProbes> entries_{};
  tsl::robin_map<FamilyKey, std::unique_ptr<Family>, FamilyHash> families_;
};

}  // namespace libprof
