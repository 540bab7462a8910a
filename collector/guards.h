// Scopes that keep what the library does from showing in the program.
#pragma once

#include <pthread.h>

#include <cerrno>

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

}  // namespace libprof
