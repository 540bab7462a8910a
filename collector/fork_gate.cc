#include "collector/fork_gate.h"

#include <malloc.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "collector/guards.h"
#include "collector/thread_id.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): glibc's own name.
extern "C" void* __libc_valloc(size_t bytes);

namespace libprof::fork_gate {
namespace {

constexpr uint32_t kForking = 1U << 31;
constexpr useconds_t kPauseUs = 200;
constexpr int kTries = 4000;

// The number of the library's threads that are working, plus kForking during a fork. It is not a
// real lock, since one thread enters on behalf of another, which a program's thread sanitizer would
// report.
std::atomic<uint32_t> gate = 0;
// An ending thread returns its cache to malloc after the last of our code has run, so a fork also
// waits until that thread is gone.
std::atomic<pid_t> last_to_end = 0;

// In glibc, valloc and __libc_valloc are one function, so their addresses differ only if the
// allocator has been replaced. The test uses valloc because the address of malloc may be that of a
// stub in the program. The pointer is volatile, or the compiler would assume that two names have
// two addresses.
bool IsMallocReplaced() {
  void* (*const volatile in_use)(size_t) = valloc;
  return in_use != __libc_valloc;
}

void Close() {
  const IoGuard io_guard;
  int tries = 0;
  const auto wait_until = [&](auto is_done) {
    while (!is_done() && ++tries < kTries) usleep(kPauseUs);
  };
  wait_until([] {
    uint32_t idle = 0;
    return gate.compare_exchange_strong(idle, kForking);
  });
  if (const pid_t ending = last_to_end.exchange(0))
    wait_until([&] { return syscall(SYS_tgkill, getpid(), ending, 0) != 0; });
}

void Open() { gate &= ~kForking; }

void ResetInChild() {
  gate = 0;
  last_to_end = 0;
}

}  // namespace

bool Install() noexcept {
  return !IsMallocReplaced() || pthread_atfork(Close, Open, ResetInChild) == 0;
}

void AddThread() noexcept { ++gate; }

void RemoveThread(bool has_run) noexcept {
  if (has_run) last_to_end = CurrentThreadId();
  --gate;
}

Idle::Idle() noexcept { --gate; }

Idle::~Idle() {
  for (uint32_t seen = gate;; seen = gate) {
    if ((seen & kForking) != 0) {
      usleep(kPauseUs);
    } else if (gate.compare_exchange_strong(seen, seen + 1)) {
      return;
    }
  }
}

}  // namespace libprof::fork_gate
