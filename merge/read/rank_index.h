#pragma once

#include "merge/read/run.h"

namespace libprof {

// Finds one process's chunks, in its trace and its buffers, and counts what is missing. Nothing,
// with a warning, if the file is of no use.
std::optional<RankTrace> IndexRank(const std::filesystem::path& path,
                                   std::vector<std::string>& warnings);

// A trace's first frame alone, if it can be read.
std::optional<ProcessInfo> PeekProcess(const std::filesystem::path& path);

}  // namespace libprof
