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

// How many of our threads work, and kForking. It is no lock, since one thread enters for another,
// which a program's thread sanitizer would report.
std::atomic<uint32_t> gate = 0;
// A thread gives its cache back to malloc after the last of our code.
std::atomic<pid_t> last_to_end = 0;

// In the C library these are two names of one function. Unlike malloc, it is never a stub in the
// program. The compiler would take two names for two addresses.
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
