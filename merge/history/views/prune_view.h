// The forms of `prof runs --prune`.
#pragma once

#include "merge/history/prune.h"
#include "merge/history/views/views.h"

namespace libprof {

Document ShowPruning(const PruneOptions& options, const PruneResult& result);
std::string JsonPruning(const PruneOptions& options, const PruneResult& result,
                        const Warnings& warnings);

}  // namespace libprof
