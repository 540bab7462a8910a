#pragma once

#include "merge/model/run.h"

namespace libprof {

// Finds one process's chunks, in its trace, its segments and its buffers, and counts what is
// missing. Nothing, with a warning, if the file is of no use. With `last_bytes`, see LoadEndOfRun.
std::optional<RankTrace> IndexRank(const std::filesystem::path& path,
                                   std::optional<uint64_t> last_bytes,
                                   std::vector<std::string>& warnings);

}  // namespace libprof
