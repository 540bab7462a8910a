// The process's one trace, which MPI, CUDA, NCCL and NVTX share. Whichever comes first starts it.
// A forked child starts its own. Any thread may call; all may throw std::bad_alloc.
#pragma once

#include <atomic>
#include <mutex>

#include "collector/monitor.h"
#include "collector/trace_file.h"

namespace libprof::process {

// Chooses the clock, and describes the process as it was when this was first called.
ProcessInfo Describe();

// For MPI, which has added the rank and the library to `described`. A trace that was started
// earlier moves to that rank. Null, after a warning, if there is nowhere to write.
TraceFile* TraceOfRank(ProcessInfo& described, bool spawned);

// For the others. Null likewise.
TraceFile* TraceOfActivities();

// Warns of it, and puts it into the trace once there is one. A repeat is ignored.
void AddNote(const NoteInfo& note);

// Null until there is a trace, and where nothing is monitored.
Monitor* OwnMonitor();

// Whether an injection variable names this library.
bool IsOurs(const char* variable);

// For tables that a forked child goes on using: no fork happens while it is held. Nothing above may
// be called then.
std::mutex& TableMutex();

// Rises in a forked child. What was made before belongs to the parent.
inline std::atomic<uint32_t> generation = 0;

}  // namespace libprof::process
