#pragma once

#include <memory>
#include <mutex>

#include "collector/spin_lock.h"
#include "preload/mpi/request_table.h"

namespace libprof::mpi {

// A process's open requests. Where threads may call MPI at once, each thread has a table and a lock
// of its own, so that threads share no memory. The first time that a thread is given another
// thread's request, all tables are joined into one, for good. Only a single table can find any
// thread's request at once, and can tell which use of a recycled handle is the latest.
//
// Threads: any, at once only if `concurrent`.
class OpenRequests {
 public:
  // A thread's part. It keeps what is still open when its thread ends, and goes to the next thread.
  class alignas(128) Share {
   public:
    Share(bool concurrent, uint64_t first_id) : lock_(concurrent), last_id_(first_id - 1) {}

    // For its thread alone.
    uint64_t NextId() noexcept { return ++last_id_; }
    uint64_t last_id() const noexcept { return last_id_; }

    // Runs `work` on the Share's own table and returns the result. Returns `otherwise` instead if
    // the lock is taken or the tables have been joined.
    template <typename Work, typename Result>
    [[gnu::always_inline]] Result WithOwn(Work work, Result otherwise) noexcept {
      if (!lock_.is_needed()) return work(table_);
      if (joined_.load(std::memory_order_relaxed) != nullptr || !lock_.try_lock()) return otherwise;
      const Result result =
          joined_.load(std::memory_order_relaxed) == nullptr ? work(table_) : otherwise;
      lock_.unlock();
      return result;
    }

   private:
    friend class OpenRequests;

    SpinLock lock_;
    std::atomic<Share*> joined_ = nullptr;  // Set under the lock.
    uint64_t last_id_;
    RequestTable table_;
  };

  // The table that a Share's requests are in.
  class Locked {
   public:
    [[gnu::always_inline]] explicit Locked(Share& own) noexcept : share_(&own) {
      if (!own.lock_.is_needed()) return;
      if (own.joined_.load(std::memory_order_acquire) == nullptr) [[likely]] {
        own.lock_.lock();
        if (own.joined_.load(std::memory_order_relaxed) == nullptr) [[likely]]
          return;
        own.lock_.unlock();
      }
      share_ = own.joined_;
      share_->lock_.lock();
    }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    [[gnu::always_inline]] ~Locked() { share_->lock_.unlock(); }

    RequestTable* operator->() const noexcept { return &share_->table_; }
    RequestTable& operator*() const noexcept { return share_->table_; }

   private:
    Share* share_;
  };

  // A copy, which may outlive the request.
  struct Listed : Request {
    std::shared_ptr<Communicator> pin;
  };

  explicit OpenRequests(bool concurrent);

  Share& Acquire();
  void Release(Share& share) noexcept;

  // For a handle that is not in `own`'s table. True if it is worth looking there again. No table
  // may be locked, here and below.
  bool JoinIfElsewhere(const Share& own, Handle handle, uint64_t begin_ticks);

  // Those that are not receives. Any thread may ask, also where it is not `concurrent`.
  size_t CountSends() noexcept;

  // Copies the oldest open receives, at most `most`, and returns how many are open.
  size_t ListReceives(size_t most, std::vector<Listed>& listed);

  // Keeps a communicator that MPI has freed for as long as an open request may have it.
  void Keep(std::shared_ptr<Communicator> communicator);

 private:
  const bool concurrent_;
  std::atomic<bool> has_several_ = false;  // Tables that are not joined.

  std::mutex mutex_;  // Guards all below. Taken before any table's lock.
  // The first is nobody's where it is `concurrent`, and is the one that the others are joined into.
  std::deque<Share> shares_;
  std::vector<Share*> idle_;
  bool is_joined_ = false;
  std::vector<std::shared_ptr<Communicator>> kept_;
  size_t next_sweep_ = 0;
};

}  // namespace libprof::mpi
