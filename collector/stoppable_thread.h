#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

namespace libprof {

// A thread of the library's own that works, sleeps and works again until it is told to stop. Its
// sleeps let the program fork (see fork_gate.h), and end at once when Stop is called.
//
// The object has no destructor that stops the thread, and must outlive it.
// Threads: Start must not overlap another call. Only the thread itself sleeps, with no lock held.
class StoppableThread {
 public:
  // As StartOwnThread. A forked child may start the object that it has inherited.
  bool Start(const char* name, std::function<void()> run) noexcept;

  // Wakes the thread and waits for it as JoinOwnThread does. Returns false, having done nothing,
  // after an earlier Stop, and in a child process, where the thread is the parent's.
  bool Stop() noexcept;
  bool must_stop() const noexcept { return must_stop_ != 0; }

  // Both may return early. The deadline is a time of CLOCK_MONOTONIC.
  void SleepFor(uint64_t duration_ns) noexcept;
  void SleepUntil(uint64_t deadline_ns) noexcept;

 private:
  void Sleep(int futex_operation, uint64_t ns) noexcept;

  std::atomic<uint32_t> must_stop_ = 0;  // A futex word.
  std::optional<pthread_t> thread_;
  pid_t process_ = 0;  // The process that started `thread_`.
};

}  // namespace libprof
