#pragma once

#include <filesystem>
#include <memory>

#include "collector/trace_file.h"

namespace libprof {

// As ProcessInfo::world, from a launcher that does not number them: JoinRun picks the next.
inline constexpr uint32_t kNextWorld = ~uint32_t{0};

struct JoinedRun {
  std::filesystem::path folder;
  std::unique_ptr<TraceFile> file;
  bool founded = false;  // True in one process of the run.
};

// Creates this process's trace in the run of its launch, founding the run if it is the first.
//
// Processes agree on the folder without talking: the first to create the link
// .launches/<launch id>-0 names it. Launch ids can repeat, as ports and pids do, so a process that
// finds its own rank already there moves on to <launch id>-1, as its peers will.
//
// Throws std::system_error.
JoinedRun JoinRun(const std::filesystem::path& log_directory, ProcessInfo& process);

}  // namespace libprof
