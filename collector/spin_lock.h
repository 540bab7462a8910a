#pragma once

#include <sched.h>

#include <atomic>

namespace libprof {

// For sections of a few instructions on the hot path: half the cost of a mutex, and it cannot
// throw. One that is not needed, as no two threads can come at once, does nothing.
class SpinLock {
 public:
  explicit SpinLock(bool is_needed = true) : is_needed_(is_needed) {}

  bool is_needed() const noexcept { return is_needed_; }

  void lock() noexcept {
    if (!is_needed_) return;
    while (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] Wait();
  }
  bool try_lock() noexcept {
    return !is_needed_ || !held_.exchange(true, std::memory_order_acquire);
  }
  void unlock() noexcept {
    if (is_needed_) held_.store(false, std::memory_order_release);
  }

 private:
  // The holder may be waiting for this very core.
  [[gnu::cold, gnu::noinline]] void Wait() const noexcept {
    for (int spins = 0; held_.load(std::memory_order_relaxed); ++spins) {
      if (spins > 1000) sched_yield();
    }
  }

  const bool is_needed_;
  std::atomic<bool> held_ = false;
};

}  // namespace libprof
