// The latest counters of the frameworks' pools of GPU memory, until the Monitor writes them.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <string_view>

#include "proto/usage.h"

namespace libprof {

// In bytes. What a framework does not give stays kNoReading.
struct PoolCounters {
  uint64_t allocated = 0;          // In use by the program.
  uint64_t reserved = kNoReading;  // Taken from the GPU, whether it is in use or not.
  uint64_t peak = kNoReading;      // The most that was ever allocated, for a caller that polls.
  uint64_t limit = kNoReading;     // The most that the pool may take.
};

// One framework's pool on one GPU.
//
// Threads: one at a time may call Set and Refuse, and another Read and Restart. Neither waits for
// the other, so a reading may mix the counters of two reports in a row.
class alignas(64) Pool {
 public:
  void Set(const PoolCounters& counters) noexcept;
  // Returns how many it has refused.
  uint32_t Refuse(uint64_t bytes, const PoolCounters& counters) noexcept;

  bool has_counters() const noexcept { return allocated_ != kNoReading; }
  PoolReading Read() const noexcept;
  // The next reading's `lowest` is from now on.
  void Restart() noexcept { lowest_ = kNoReading; }

 private:
  friend class PoolTable;
  enum class Stage : uint8_t { kFree, kClaimed, kNamed };

  std::atomic<Stage> stage_ = Stage::kFree;
  PoolReading::Name framework_{};  // These two hold still once it is named.
  uint32_t device_ = 0;
  std::atomic<uint64_t> allocated_ = kNoReading;
  std::atomic<uint64_t> lowest_ = kNoReading;
  std::atomic<uint64_t> peak_ = 0;
  std::atomic<uint64_t> reserved_ = kNoReading;
  std::atomic<uint64_t> limit_ = kNoReading;
  std::atomic<uint32_t> refusals_ = 0;
  std::atomic<bool> grew_again_ = false;
  std::atomic<uint64_t> refused_ns_ = 0;
  std::atomic<uint64_t> refused_bytes_ = 0;
  std::atomic<uint64_t> refused_at_allocated_ = 0;
};

// Threads: any may call. It takes no lock and allocates nothing.
class PoolTable {
 public:
  static constexpr size_t kMaxPools = 64;

  // Adds it if it is new. Null if there is no room.
  Pool* Find(std::string_view framework, uint32_t device) noexcept;
  // With the free ones, which have no counters.
  std::span<Pool, kMaxPools> all() noexcept { return pools_; }

 private:
  std::array<Pool, kMaxPools> pools_;
};

}  // namespace libprof
