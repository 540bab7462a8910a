#pragma once

#include <pthread.h>

#include <optional>

namespace libprof {

// Starts a thread that takes none of the program's signals. Nothing if that fails.
std::optional<pthread_t> StartOwnThread(const char* name, void* (*run)(void*), void* argument);

// Those of the process that have not ended, and are not ours. 0 if that is not known.
size_t CountProgramThreads() noexcept;

// True once the program's threads have all left by pthread_exit, and only the caller is left. The
// process ends with its last thread, so ours must not outstay them.
bool IsLastThread() noexcept;

}  // namespace libprof
