#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace libprof::cuda {

// The buffers that CUPTI fills, on their way to the writer's thread.
//
// Every request gets a buffer of its own, since CUPTI may fill several at once, and none is
// declined, which can crash it. Memory is bounded by refusing full ones instead. They come from
// malloc, as another client that is handed one of them would assume.
// Threads: any. No call of CUPTI's is made under the lock.
class BufferQueue {
 public:
  static constexpr size_t kBufferBytes = size_t{1} << 20;

  struct Full {
    uint8_t* buffer;
    size_t valid_bytes;
  };
  enum class Fate : uint8_t { kQueued, kRefused, kNotOurs };

  // Null only if there is no memory.
  uint8_t* Lend(uint64_t now_ns) noexcept;
  // A buffer that was refused, like one that was taken, must be recycled.
  Fate Return(const Full& full) noexcept;
  std::optional<Full> Take() noexcept;
  void Recycle(uint8_t* buffer) noexcept;

  // When the oldest buffer that CUPTI still has was lent.
  std::optional<uint64_t> OldestLoan() noexcept;

 private:
  static constexpr size_t kMaxQueuedBytes = size_t{32} << 20;
  static constexpr size_t kMaxSpares = 4;

  std::mutex mutex_;  // Guards all below.
  std::map<uint8_t*, uint64_t> loans_;
  std::deque<Full> queue_;
  size_t queued_bytes_ = 0;
  std::vector<uint8_t*> spares_ = std::vector<uint8_t*>(kMaxSpares);  // Null where there is none.
};

}  // namespace libprof::cuda
