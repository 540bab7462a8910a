#pragma once

#include <memory>

#include "collector/trace_file.h"

namespace libprof {

// Chooses the clock and describes this process as of now. The caller adds what its runtime knows:
// the rank, the launch and the library.
ProcessInfo DescribeProcess();

// Starts the process's trace under LIBPROF_DIR. One process of each run tells the user where it is
// and reports mistaken settings. Returns null, after a warning, if there is nowhere to write.
std::unique_ptr<TraceFile> StartTrace(ProcessInfo& process);

}  // namespace libprof
