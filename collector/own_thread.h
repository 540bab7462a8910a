#pragma once

#include <pthread.h>

#include <chrono>
#include <functional>
#include <optional>

namespace libprof {

// Registers the fork handlers that the library's threads need. Returns false without memory. Code
// that locks a mutex of its own in a fork handler must call this after registering that handler, so
// that a fork waits for the threads before it takes the mutex. It must also call this before it
// first takes the mutex: up to glibc 2.35, registering a handler waits for a fork that is under
// way.
bool PrepareOwnThreads() noexcept;

// Starts a thread that takes none of the program's signals. Returns nothing if that fails. The
// thread must be inside a `fork_gate::Idle` whenever it sleeps, which SleepOwnThread and
// StoppableThread see to.
std::optional<pthread_t> StartOwnThread(const char* name, std::function<void()> run) noexcept;

// For a thread from StartOwnThread that holds no lock.
void SleepOwnThread(std::chrono::nanoseconds duration);

// A thread that allocates makes the C library reserve 64 MiB. That is only address space, but under
// a low `ulimit -v` the job may need it.
bool IsAddressSpaceTight() noexcept;

// Returns false if the thread has not ended within a second. It may be waiting for a file server,
// which is no reason to hold the job up.
bool JoinOwnThread(pthread_t thread) noexcept;

// Whether the thread came from StartOwnThread. It is true from just after the thread begins to run.
bool IsOwnThread(pid_t thread) noexcept;

// Counts the process's live threads that are not the library's. Returns 0 if that is not known.
size_t CountProgramThreads() noexcept;

// True once the program's threads have all left by pthread_exit. The process ends with its last
// thread, so ours must not outstay them.
bool HasProgramEnded() noexcept;
// True once the main thread has left and the caller is the only thread that is still alive.
bool IsLastThread() noexcept;

}  // namespace libprof
