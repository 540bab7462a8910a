#include "collector/stoppable_thread.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "collector/clock.h"
#include "collector/fork_gate.h"
#include "collector/guards.h"
#include "collector/own_thread.h"

namespace libprof {

bool StoppableThread::Start(const char* name, std::function<void()> run) noexcept {
  must_stop_ = 0;
  process_ = getpid();
  thread_ = StartOwnThread(name, std::move(run));
  return thread_.has_value();
}

bool StoppableThread::Stop() noexcept {
  if ((thread_ && process_ != getpid()) || must_stop_.exchange(1) != 0) return false;
  if (!thread_) return true;
  const IoGuard io_guard;
  syscall(SYS_futex, &must_stop_, FUTEX_WAKE_PRIVATE, 1);
  JoinOwnThread(*thread_);
  return true;
}

void StoppableThread::SleepFor(uint64_t duration_ns) noexcept {
  Sleep(FUTEX_WAIT_PRIVATE, duration_ns);
}

void StoppableThread::SleepUntil(uint64_t deadline_ns) noexcept {
  Sleep(FUTEX_WAIT_BITSET_PRIVATE, deadline_ns);
}

void StoppableThread::Sleep(int futex_operation, uint64_t ns) noexcept {
  const timespec time{static_cast<time_t>(ns / kNsPerSecond), static_cast<long>(ns % kNsPerSecond)};
  const fork_gate::Idle idle;
  syscall(SYS_futex, &must_stop_, futex_operation, 0, &time, nullptr, FUTEX_BITSET_MATCH_ANY);
}

}  // namespace libprof
