#pragma once

#include <memory>

#include "collector/run_folder.h"
#include "collector/trace_file.h"

namespace libprof {

// Chooses the clock and describes this process as of now. The caller adds what its runtime knows:
// the rank, the launch and the library.
ProcessInfo DescribeProcess();

// From the settings.
TraceOptions OptionsOf(const ProcessInfo& process);

// Starts the process's trace under LIBPROF_DIR or, if `file` is set, moves it to where `process`
// now belongs. One process of each run tells the user where it is and reports mistaken settings.
// Returns nothing if LIBPROF_RANKS leaves it out or, after a warning, if there is nowhere to write.
std::optional<JoinedRun> PlaceTrace(ProcessInfo& process,
                                    const std::optional<LaunchIdentity>& identity,
                                    std::unique_ptr<TraceFile>& file);

}  // namespace libprof
