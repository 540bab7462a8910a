#pragma once

#include "collector/clock.h"
#include "collector/trace_file.h"

namespace libprof {

// Estimates what recording costs one thread, by timing libprof's own work around some of its calls.
//
// Threads: only the owner calls anything.
class OverheadMeter {
 public:
  explicit OverheadMeter(TraceFile& file) : file_(file) {}

  // Counts a call that is not to be timed, in place of Enter and Leave. Returns false, having done
  // nothing, if this call is to be timed.
  [[gnu::always_inline]] bool TryPass() noexcept {
    if (countdown_ <= 1) [[unlikely]]
      return false;
    --countdown_;
    return true;
  }

  // A wrapper calls this first.
  [[gnu::always_inline]] void Enter() noexcept {
    if (--countdown_ <= 0) [[unlikely]]
      entered_ticks_ = Clock::Now();
  }

  // A wrapper calls this last. The time from `begin_ticks` to `end_ticks` was the real function's.
  // `end_ticks` comes from Clock::End, or is 0 if the end was not read.
  [[gnu::always_inline]] void Leave(uint64_t begin_ticks, uint64_t end_ticks) noexcept {
    if (countdown_ <= 0) [[unlikely]]
      Sample(begin_ticks, end_ticks);
  }
  // The same where all the time since Enter was ours.
  [[gnu::always_inline]] void Leave() noexcept {
    if (countdown_ <= 0) [[unlikely]]
      Sample(Clock::Now() - Clock::read_ticks(), 0);
  }

 private:
  [[gnu::noinline]] void Sample(uint64_t begin_ticks, uint64_t end_ticks) noexcept;

  int64_t countdown_ = 1;
  int64_t stride_ = 1;
  uint64_t entered_ticks_ = 0;
  uint64_t calls_ = 0;
  uint64_t usual_ticks_ = 0;  // Of the last sample that was not disturbed.
  TraceFile& file_;
};

}  // namespace libprof
