#pragma once

#include <atomic>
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
// declined, which can crash it. Memory is bounded by lending small ones, and by refusing full ones.
// They come from malloc, as another client that is handed one of them would assume, and hold zeros.
// Threads: any. No call of CUPTI's is made under the lock.
class BufferQueue {
 public:
  static constexpr size_t kMinBytes = size_t{8} << 10;
  static constexpr size_t kMaxBytes = size_t{1} << 20;

  // Sizes one thread's buffers to hold a few hundredths of a second each. CUPTI keeps one for every
  // thread, and hands it back only when all its work has ended.
  class Pace {
   public:
    size_t NextBytes(uint64_t now_ns);

   private:
    size_t bytes_ = kMinBytes;
    uint64_t last_ns_ = 0;
  };

  struct Loan {
    uint8_t* buffer = nullptr;
    size_t bytes = 0;
    uint64_t lent_ns = 0;
    bool is_read = false;  // Before its return.
    size_t valid_bytes = 0;
  };

  // Its buffer is null only if there is no memory.
  Loan Lend(size_t wanted_bytes, uint64_t now_ns) noexcept;
  // Returns the loan if there is no room for it. That, like one that was taken, must be recycled.
  std::optional<Loan> Return(uint8_t* buffer, size_t valid_bytes) noexcept;
  std::optional<Loan> Take() noexcept;
  void Recycle(const Loan& loan) noexcept;

  void CountRefusedRecords(uint64_t records) noexcept { refused_records_ += records; }
  uint64_t TakeRefusedRecords() noexcept { return refused_records_.exchange(0); }

  // Returns the buffers that CUPTI has had since before that time, oldest first, and marks them as
  // read. Return never refuses such a buffer, so its address identifies the loan until Take returns
  // it.
  std::vector<Loan> ReadEarly(uint64_t before_ns);
  // When the oldest buffer that CUPTI still has was lent.
  std::optional<uint64_t> OldestLoan() noexcept;
  uint64_t LatestLoan() noexcept;

 private:
  // These count whole buffers, however little is in them.
  static constexpr size_t kMaxQueuedBytes = size_t{32} << 20;
  static constexpr size_t kMaxLentBytes = size_t{32} << 20;  // Past it, all are of the least size.
  static constexpr size_t kMaxSpareBytes = size_t{4} << 20;

  std::atomic<uint64_t> refused_records_ = 0;
  std::mutex mutex_;  // Guards all below.
  std::map<uint8_t*, Loan> loans_;
  size_t lent_bytes_ = 0;
  uint64_t latest_ns_ = 0;
  std::deque<Loan> queue_;
  size_t queued_bytes_ = 0;
  std::multimap<size_t, uint8_t*> spares_;  // By size.
  size_t spare_bytes_ = 0;
};

}  // namespace libprof::cuda
