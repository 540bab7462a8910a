// Keeps a fork apart from the work of our threads, where malloc is not the C library's.
//
// The C library locks its own malloc over a fork, and a replacement may not. AddressSanitizer's in
// GCC 12 does not: a child that is forked while one of our threads allocates inherits the lock, and
// hangs. So a fork waits until our threads are idle, and they stay so until it is over. It waits
// for a second at most, since one of them may be held up by a file server.
#pragma once

namespace libprof::fork_gate {

// Once. False without memory.
bool Install() noexcept;

// Called by the thread that is about to start one of ours, which counts as working from its first
// instruction. It never waits, so the caller may hold a lock that a fork takes.
void AddThread() noexcept;
// Called by the new thread as it ends, or by its starter if it could not be started.
void RemoveThread(bool has_run) noexcept;

// A scope in which one of our threads sleeps, and allocates nothing. Its end waits for a fork that
// is under way, so the thread must hold no lock by then.
class Idle {
 public:
  Idle() noexcept;
  Idle(const Idle&) = delete;
  Idle& operator=(const Idle&) = delete;
  ~Idle();
};

}  // namespace libprof::fork_gate
