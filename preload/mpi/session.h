// The life of recording in a process: asleep until MPI starts, then a Session until it ends.
#pragma once

#include <memory>

#include "collector/trace_file.h"
#include "preload/mpi/communicator_table.h"
#include "preload/mpi/request_table.h"
#include "preload/mpi/type_sizes.h"

namespace libprof::mpi {

class MpiThread;

// What a process's threads share. It is never destroyed: programs call MPI during exit.
struct Session {
  Session(const Library& loaded, std::unique_ptr<TraceFile> trace)
      : library(loaded),
        concurrent(library.AllowsConcurrentCalls()),
        file(std::move(trace)),
        requests(concurrent),
        communicators(library, requests) {}

  const Library library;
  const bool concurrent;
  const std::unique_ptr<TraceFile> file;
  RequestTable requests;
  CommunicatorTable communicators;
  FreedTypes freed_types;
};

// The calling thread's recorder. Null before its first call, and while it is busy recording, so
// that a call from a signal handler cannot break in.
[[gnu::tls_model("initial-exec")]] extern thread_local constinit MpiThread* ready_thread;

// For a call that finds ready_thread null. Returns null if the call is only to be forwarded.
[[gnu::cold]] MpiThread* AttachThread() noexcept;

// Around MPI_Init. BeginStartup is false if there is nothing to start; otherwise EndStartup must
// follow, and returns the thread's recorder, whose time begins at `begin_ticks`, or null.
bool BeginStartup() noexcept;
MpiThread* EndStartup(uint64_t begin_ticks) noexcept;

// Before MPI_Type_free, with its argument.
void NoteFreedType(const void* type) noexcept;

// After MPI_Finalize.
void EndSession() noexcept;

}  // namespace libprof::mpi
