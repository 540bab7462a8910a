#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "proto/buffer_layout.h"

namespace libprof {

// An intercepted function. Its address is its identity, so it must be static.
struct Function {
  static constexpr size_t kMaxCount = 1024;

  // Only those that are alike may have one `number`.
  constexpr Function(std::string_view text, uint16_t number, bool on_device = false)
      : index(number), device_memory(on_device) {
    if (number >= kMaxCount) throw std::out_of_range("raise Function::kMaxCount");
    for (size_t i = 0; i < text.size(); ++i) name.at(i) = text[i];
  }
  std::string_view Name() const noexcept {
    const std::string_view padded(name.data(), name.size());
    return padded.substr(0, padded.find('\0'));
  }

  FunctionName name{};
  uint16_t index;
  bool device_memory;  // This one stands for the calls that have a buffer in GPU memory.
};

// Numbers the steps on one channel, across threads. It remembers which chunk took the last number,
// so a chunk states a number only where its reader could not count to it.
struct ChannelCounter {
  std::atomic<uint64_t> state = 0;  // The next number << 32 | the chunk's stamp.

  uint32_t next() const noexcept { return static_cast<uint32_t>(state >> 32); }
};

// A Shape as the hot path sees it, before anything is looked up or translated.
struct ShapeKey {
  uintptr_t return_address = 0;
  const Function* function = nullptr;
  uint32_t communicator = 0;
  uint16_t action = 0;  // An Action; these two are wide so that the key has no padding.
  uint16_t flags = 0;
  int32_t peer = kNoArgument;
  int32_t tag = kNoArgument;
  uint64_t bytes = kNoBytes;
  uint64_t received_bytes = kNoBytes;

  bool operator==(const ShapeKey&) const = default;
};

struct alignas(64) CachedShape {
  ShapeKey key;
  uint32_t chunk_stamp;     // The chunk that defines it. An entry of any other chunk is vacant.
  uint32_t id;              // In that chunk.
  ChannelCounter* counter;  // Null if its steps are not numbered.
};
static_assert(sizeof(CachedShape) == 64);

// One thread's shapes in its current chunk. The size is fixed, because some programs never repeat
// a tag; a shape that was pushed out is defined again.
class ShapeCache {
 public:
  [[gnu::always_inline]] const CachedShape* Find(const ShapeKey& key,
                                                 uint32_t chunk_stamp) const noexcept {
    const CachedShape* entry = &entries_[Home(key)];
    for (const CachedShape* last = entry + kProbes; entry != last; ++entry) {
      if (entry->chunk_stamp != chunk_stamp) break;
      if (entry->key == key) [[likely]]
        return entry;
    }
    return nullptr;
  }

  // Where to put a key that Find missed.
  CachedShape& Vacancy(const ShapeKey& key, uint32_t chunk_stamp) noexcept {
    CachedShape* home = &entries_[Home(key)];
    for (size_t i = 0; i < kProbes; ++i) {
      if (home[i].chunk_stamp != chunk_stamp) return home[i];
    }
    return home[evictions_++ % kProbes];
  }

 private:
  static constexpr int kSlotBits = 11;
  static constexpr size_t kProbes = 4;

  [[gnu::always_inline]] static size_t Home(const ShapeKey& key) noexcept {
    const uint64_t where = key.return_address ^ uint64_t { key.communicator } << 40;
    const uint64_t who = static_cast<uint64_t>(key.peer) << 24 ^ static_cast<uint32_t>(key.tag);
    const uint64_t size = key.bytes ^ key.received_bytes << 20;
    return (where * 0x9e3779b97f4a7c15 + who * 0xc2b2ae3d27d4eb4f + size * 0xd6e8feb86659fd93) >>
           (64 - kSlotBits);
  }

  std::array<CachedShape, (size_t{1} << kSlotBits) + kProbes> entries_{};
  size_t evictions_ = 0;
};

}  // namespace libprof
