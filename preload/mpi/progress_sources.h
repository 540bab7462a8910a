// Keeps the heartbeat's ProgressSources, by which `prof status` tells a deadlock from what only
// looks like one.
#pragma once

#include <sys/types.h>

#include <vector>

namespace libprof::mpi {

struct Session;

// Once, when MPI has started. `mpi_threads` are those that its start has added.
void WatchProgressSources(Session& session, std::vector<pid_t> mpi_threads);

// Notes that a module of the program can register attribute callbacks with MPI. Any thread may
// call, at any time.
void NoteKeyvals() noexcept;

}  // namespace libprof::mpi
