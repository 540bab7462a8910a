#include "collector/own_thread.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace libprof {

std::optional<pthread_t> StartOwnThread(const char* name, void* (*run)(void*), void* argument) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) return std::nullopt;
  pthread_setname_np(thread, name);
  pthread_detach(thread);
  return thread;
}

// The folder has two links, and one for each thread. A main thread that has left is still among
// them, but its link to the program leads nowhere.
bool IsLastThread() noexcept {
  char first = 0;
  struct stat tasks {};
  return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT &&
         stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink <= 4;
}

}  // namespace libprof
