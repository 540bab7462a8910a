// Scopes that keep what the library does from showing in the program.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>

namespace libprof {

// For code that may allocate.
class ErrnoGuard {
 public:
  ErrnoGuard() = default;
  ErrnoGuard(const ErrnoGuard&) = delete;
  ErrnoGuard& operator=(const ErrnoGuard&) = delete;
  ~ErrnoGuard() { errno = saved_; }

 private:
  int saved_ = errno;
};

// For code that reads or writes. Those calls are cancellation points, and a thread cancelled there
// would unwind through our private C++ runtime, which aborts.
class IoGuard {
 public:
  IoGuard() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  IoGuard(const IoGuard&) = delete;
  IoGuard& operator=(const IoGuard&) = delete;
  ~IoGuard() { pthread_setcancelstate(cancel_state_, nullptr); }

 private:
  ErrnoGuard errno_guard_;
  int cancel_state_ = PTHREAD_CANCEL_ENABLE;
};

// Locks a mutex on the way out of the process, and gives up after about five seconds. A signal
// handler that calls exit may have interrupted the very thread that holds the mutex.
inline std::unique_lock<std::mutex> LockUnlessStuck(std::mutex& mutex) {
  constexpr int kTries = 5000;
  std::unique_lock lock(mutex, std::defer_lock);
  for (int i = 0; i < kTries && !lock.try_lock(); ++i) usleep(1000);
  return lock;
}

}  // namespace libprof
