#pragma once

#include <sched.h>

#include <atomic>

namespace libprof {

// For sections of a few instructions on the hot path: half the cost of a mutex, and it cannot
// throw.
class SpinLock {
 public:
  void lock() noexcept {
    while (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] Wait();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  // The holder may be waiting for this very core.
  [[gnu::cold, gnu::noinline]] void Wait() const noexcept {
    for (int spins = 0; held_.load(std::memory_order_relaxed); ++spins) {
      if (spins > 1000) sched_yield();
    }
  }

  std::atomic<bool> held_ = false;
};

}  // namespace libprof
