// Finds runs and their files.
#pragma once

#include <filesystem>
#include <vector>

namespace libprof {

// The folder that a RUN argument means: itself, a log directory's newest run or, if it is empty,
// the default directory's. Throws an Error if there is none.
std::filesystem::path LocateRun(const std::filesystem::path& argument);

// The log directory that holds a run. A run that was copied out of one serves as its own.
std::filesystem::path LogDirectoryOf(const std::filesystem::path& run_folder);

// Sorted by name.
std::vector<std::filesystem::path> TraceFiles(const std::filesystem::path& run_folder);

}  // namespace libprof
