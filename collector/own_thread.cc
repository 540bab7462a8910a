#include "collector/own_thread.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <thread>
#include <utility>

#include "collector/fork_gate.h"
#include "collector/guards.h"
#include "collector/thread_id.h"

namespace libprof {
namespace {

std::atomic<size_t> own_threads = 0;
std::array<std::atomic<pid_t>, 16> own_ids{};  // More than there ever are. 0: free.

void Replace(pid_t old_id, pid_t new_id) {
  for (std::atomic<pid_t>& id : own_ids) {
    if (pid_t expected = old_id; id.compare_exchange_strong(expected, new_id)) return;
  }
}

void ForgetOwnThreads() {
  own_threads = 0;
  for (std::atomic<pid_t>& id : own_ids) id = 0;
}

using ThreadBody = std::function<void()>;

void* RunCounted(void* argument) {
  ThreadBody run = std::move(*std::unique_ptr<ThreadBody>(static_cast<ThreadBody*>(argument)));
  const pid_t id = CurrentThreadId();
  Replace(0, id);
  run();
  run = nullptr;  // It may free memory, which must happen while a fork still waits for this thread.
  Replace(id, 0);
  --own_threads;
  fork_gate::RemoveThread(/*has_run=*/true);
  return nullptr;
}

// The folder has two links, and one for each thread. A main thread that has left is still among
// them.
size_t CountThreads() {
  const ErrnoGuard errno_guard;
  struct stat tasks {};
  return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2 ? tasks.st_nlink - 2 : 0;
}

// /proc/self/exe leads nowhere once the main thread has called pthread_exit.
bool HasMainLeft() {
  const ErrnoGuard errno_guard;
  char first = 0;
  return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT;
}

}  // namespace

bool PrepareOwnThreads() noexcept {
  static const bool is_ready =
      pthread_atfork(nullptr, nullptr, ForgetOwnThreads) == 0 && fork_gate::Install();
  return is_ready;
}

std::optional<pthread_t> StartOwnThread(const char* name, ThreadBody run) noexcept {
  auto* task = PrepareOwnThreads() ? new (std::nothrow) ThreadBody(std::move(run)) : nullptr;
  if (task == nullptr) return std::nullopt;
  ++own_threads;
  fork_gate::AddThread();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, RunCounted, task);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) {
    --own_threads;
    fork_gate::RemoveThread(/*has_run=*/false);
    delete task;
    return std::nullopt;
  }
  pthread_setname_np(thread, name);
  return thread;
}

void SleepOwnThread(std::chrono::nanoseconds duration) {
  const fork_gate::Idle idle;
  std::this_thread::sleep_for(duration);
}

bool IsAddressSpaceTight() noexcept {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < rlim_t{2} << 30;
}

bool JoinOwnThread(pthread_t thread) noexcept {
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  ++deadline.tv_sec;
  return pthread_timedjoin_np(thread, nullptr, &deadline) == 0;
}

bool IsOwnThread(pid_t thread) noexcept {
  return std::ranges::any_of(own_ids, [&](const std::atomic<pid_t>& id) { return id == thread; });
}

size_t CountProgramThreads() noexcept {
  const size_t all = CountThreads();
  return all - std::min<size_t>(own_threads + (HasMainLeft() ? 1 : 0), all);
}

bool HasProgramEnded() noexcept { return HasMainLeft() && CountProgramThreads() == 0; }

bool IsLastThread() noexcept { return HasMainLeft() && CountThreads() == 2; }

}  // namespace libprof
