// The recorder's clock. A tick is a few nanoseconds: coarse enough that a short call's duration
// fits a byte. The reader works out its length from the ClockPoints in the trace.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

#include "proto/messages.h"

namespace libprof {

inline constexpr uint64_t kNsPerSecond = 1'000'000'000;

// Reads any of the kernel's clocks. Returns nothing if it is the clock of a thread that has ended.
std::optional<int64_t> ReadClockNs(clockid_t clock) noexcept;
// The CPU time of the calling thread.
inline int64_t OwnCpuNs() noexcept { return ReadClockNs(CLOCK_THREAD_CPUTIME_ID).value_or(0); }

class Clock {
 public:
  // Chooses the source. Call it once, before any thread reads the clock.
  static void Choose();

  static bool uses_counter() noexcept { return use_counter_; }

  // `kCounter`: the caller knows that it uses_counter().
  template <bool kCounter = false>
  [[gnu::always_inline]] static uint64_t Now() noexcept {
    return kCounter || use_counter_ ? CounterTicks() : SystemTicks();
  }

  // Now, as the end of something that began at a reading. A read of the clock lies between the two,
  // which is libprof's time and not the program's, so that is taken off. It is after `begin_ticks`.
  template <bool kCounter = false>
  [[gnu::always_inline]] static uint64_t End(uint64_t begin_ticks) noexcept {
    return std::max(Now<kCounter>() - read_ticks_, begin_ticks + 1);
  }
  static uint64_t read_ticks() noexcept { return read_ticks_; }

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
  static inline uint64_t read_ticks_ = 0;
};

}  // namespace libprof
