#pragma once

#include <filesystem>

namespace libprof {

// Stores with a run the names of what is at the two ends of a few of its traces, which is most of
// what there is. It is for when a job has just ended, before its program can be rebuilt.
void KeepNames(const std::filesystem::path& run_folder);

}  // namespace libprof
