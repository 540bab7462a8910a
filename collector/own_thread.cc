#include "collector/own_thread.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>

#include "collector/guards.h"

namespace libprof {
namespace {

std::atomic<size_t> own_threads = 0;

struct Task {
  void* (*run)(void*);
  void* argument;
};

void* RunCounted(void* argument) {
  const Task task = *std::unique_ptr<Task>(static_cast<Task*>(argument));
  task.run(task.argument);
  --own_threads;
  return nullptr;
}

// The folder has two links, and one for each thread. A main thread that has left is still among
// them.
size_t CountThreads() {
  const ErrnoGuard errno_guard;
  struct stat tasks {};
  return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2 ? tasks.st_nlink - 2 : 0;
}

// Its link to the program then leads nowhere.
bool HasMainLeft() {
  const ErrnoGuard errno_guard;
  char first = 0;
  return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT;
}

}  // namespace

std::optional<pthread_t> StartOwnThread(const char* name, void* (*run)(void*), void* argument) {
  static const int watches_forks = pthread_atfork(nullptr, nullptr, [] { own_threads = 0; });
  auto* task = new (std::nothrow) Task{run, argument};
  if (watches_forks != 0 || task == nullptr) return std::nullopt;
  ++own_threads;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, RunCounted, task);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) {
    --own_threads;
    delete task;
    return std::nullopt;
  }
  pthread_setname_np(thread, name);
  return thread;
}

size_t CountProgramThreads() noexcept {
  const size_t all = CountThreads();
  return all - std::min<size_t>(own_threads + (HasMainLeft() ? 1 : 0), all);
}

bool IsLastThread() noexcept { return HasMainLeft() && CountThreads() == 2; }

}  // namespace libprof
