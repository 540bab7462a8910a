#pragma once

#include <pthread.h>

#include <chrono>
#include <functional>
#include <optional>

namespace libprof {

// Adds the handlers of a fork that our threads need. False without memory. Whoever has a fork lock
// a mutex calls this after adding that handler, so that the threads come to rest first, and before
// taking the mutex: up to glibc 2.35, adding a handler waits for a fork that is under way.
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

// False if it has not ended within a second. It may be held up by a file server, which is no reason
// to hold the job up.
bool JoinOwnThread(pthread_t thread) noexcept;

// From just after it has begun to run.
bool IsOwnThread(pid_t thread) noexcept;

// Those of the process that have not ended, and are not ours. 0 if that is not known.
size_t CountProgramThreads() noexcept;

// True once the program's threads have all left by pthread_exit. The process ends with its last
// thread, so ours must not outstay them.
bool HasProgramEnded() noexcept;
// The same, once only the caller is left.
bool IsLastThread() noexcept;

}  // namespace libprof
