// The recorder's clock. A tick is a few nanoseconds: coarse enough that a short call's duration
// fits a byte. The reader works out its length from the ClockPoints in the trace.
#pragma once

#include <cstdint>
#include <string>

#include "proto/messages.h"

namespace libprof {

inline constexpr uint64_t kNsPerSecond = 1'000'000'000;

class Clock {
 public:
  // Chooses the source. Call it once, before any thread reads the clock.
  static void Choose();

  [[gnu::always_inline]] static uint64_t Now() noexcept {
    return use_counter_ ? CounterTicks() : SystemTicks();
  }

  static ClockPoint ReadPoint() noexcept;
  static uint64_t MonotonicNs() noexcept;
  static uint64_t UnixNs() noexcept;

  // Equal in all processes whose ticks compare directly.
  static std::string Domain();

 private:
  [[gnu::always_inline]] static uint64_t CounterTicks() noexcept {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc() >> 3;
#elif defined(__aarch64__)
    uint64_t count = 0;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count >> 2;
#else
    return SystemTicks();
#endif
  }
  static uint64_t SystemTicks() noexcept;

  static inline bool use_counter_ = false;
};

}  // namespace libprof
