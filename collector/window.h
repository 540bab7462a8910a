#pragma once

#include <atomic>
#include <cstdint>
#include <limits>

namespace libprof {

// The time in which a process is traced. Its start and stop, called edges here, are known in
// advance in nanoseconds. They are known in ticks only once the watcher has seen them pass. A
// script may pause the tracing in between.
//
// Threads: any may read; any may pause or resume; one calls Advance.
class Window {
 public:
  static constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

  // Of CLOCK_MONOTONIC. A start of 0 has always passed.
  explicit Window(uint64_t start_ns = 0, uint64_t stop_ns = kNever)
      : start_ns_(start_ns), stop_ns_(stop_ns), start_ticks_(start_ns == 0 ? 0 : kNever) {}

  bool IsOpen() const noexcept {
    return start_ticks_ != kNever && stop_ticks_ == kNever && !IsPaused();
  }
  bool IsPaused() const noexcept { return pause_ticks_ != kNever; }

  // Whether an activity that has just ended is to be recorded. Samples and CUPTI's records arrive
  // late, with `monotonic` times, so their sources apply the pauses themselves.
  bool Overlaps(uint64_t begin, uint64_t end, bool monotonic) const noexcept {
    if (monotonic) return end >= start_ns_ && begin < stop_ns_;
    return end >= start_ticks_.load(std::memory_order_relaxed) &&
           begin < stop_ticks_.load(std::memory_order_relaxed) &&
           begin < pause_ticks_.load(std::memory_order_relaxed);
  }

  // By the clock alone, for a thread that need not wait for the watcher.
  bool Holds(uint64_t ns) const noexcept { return Overlaps(ns, ns, true); }
  uint64_t EdgeAfter(uint64_t ns) const noexcept {
    if (ns < start_ns_) return start_ns_;
    return ns < stop_ns_ ? stop_ns_ : kNever;
  }

  uint64_t NextEdgeNs() const noexcept {
    if (start_ticks_ == kNever) return start_ns_;
    return stop_ticks_ == kNever ? stop_ns_ : kNever;
  }

  // Passes the next edge.
  void Advance(uint64_t now_ticks) noexcept {
    (start_ticks_ == kNever ? start_ticks_ : stop_ticks_) = now_ticks;
  }

  void Pause(uint64_t now_ticks, uint64_t now_ns) noexcept {
    pause_ns_ = now_ns;
    pause_ticks_ = now_ticks;
  }
  void Resume() noexcept { Pause(kNever, kNever); }
  // When the pause began, or kNever outside one.
  uint64_t pause_ns() const noexcept { return pause_ns_; }

 private:
  const uint64_t start_ns_;
  const uint64_t stop_ns_;
  std::atomic<uint64_t> start_ticks_;
  std::atomic<uint64_t> stop_ticks_ = kNever;
  std::atomic<uint64_t> pause_ticks_ = kNever;
  std::atomic<uint64_t> pause_ns_ = kNever;
};

}  // namespace libprof
