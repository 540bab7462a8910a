// The life of recording in a process: asleep until MPI starts, then a Session until it ends.
#pragma once

#include <memory>

#include "collector/trace_file.h"
#include "preload/mpi/communicator_table.h"
#include "preload/mpi/open_requests.h"
#include "preload/mpi/origin_table.h"
#include "preload/mpi/persistent_table.h"
#include "preload/mpi/type_sizes.h"

namespace libprof::mpi {

class MpiThread;

// What a process's threads share. It is never destroyed: programs call MPI during exit.
struct Session {
  // `mpi_session` is set if it was MPI_Session_init that started MPI.
  Session(const Library& loaded, std::optional<Handle> mpi_session)
      : library(loaded),
        concurrent(mpi_session || library.AllowsConcurrentCalls()),
        worlds(library, mpi_session),
        requests(concurrent),
        communicators(library, worlds, requests),
        persistent(concurrent),
        origins(concurrent),
        freed_types(concurrent) {}

  // Takes in the intercommunicator between a spawn's two sides. `spawn` is equal among the parents
  // and unique to the call, and is 0 in the children.
  CommunicatorTable::Pointer AddLink(Handle intercommunicator, uint64_t spawn,
                                     std::string_view origin);

  const Library library;
  const bool concurrent;
  std::atomic<bool> paused = false;
  std::atomic<bool> awaits_finalize = false;  // MPI_Init was called, and MPI_Finalize has not been.
  TraceFile* file = nullptr;
  Worlds worlds;
  OpenRequests requests;
  CommunicatorTable communicators;
  PersistentTable persistent;
  OriginTable origins;
  FreedTypes freed_types;
};

// The calling thread's recorder. Null before its first call, and while it is busy recording, so
// that a call from a signal handler cannot break in.
[[gnu::tls_model("initial-exec")]] extern thread_local constinit MpiThread* ready_thread;

// For a call that finds ready_thread null. Returns null if the call is only to be forwarded.
[[gnu::cold]] MpiThread* AttachThread() noexcept;

// For a thread whose MpiThread is gone. A later call makes another.
void DetachThread() noexcept;

// Around MPI_Init and MPI_Session_init. BeginStartup is false if there is nothing to start.
// Otherwise EndStartup must follow, with the new session's handle if there is one. It returns the
// thread's recorder, whose time begins at `begin_ticks`, or null.
bool BeginStartup() noexcept;
MpiThread* EndStartup(uint64_t begin_ticks, const void* mpi_session) noexcept;

// The module has been able to call MPI past us until now.
void NoteBypass(const std::string& path);

// Before MPI_Type_free, with its argument and the time.
void NoteFreedType(const void* type, uint64_t ticks) noexcept;

// After MPI_Finalize.
void EndSession() noexcept;

}  // namespace libprof::mpi
