// What a rank's trace holds of NCCL's operations in CUDA graphs. NCCL describes them once, at their
// capture, and nothing says which graph a capture became.
#pragma once

#include <map>

#include "merge/match/nccl_operation.h"
#include "merge/model/run.h"

namespace libprof {

struct GraphCaptures {
  struct Capture {
    uint32_t number = 0;
    int64_t described_ns = kNeverNs;  // Its first operation. That may be in its first replay.
    std::vector<std::vector<NcclOperation>> kernels;  // In the order of the calls.
    // False if one group of calls has several communicators, whose order of launch is not known.
    bool is_ordered = true;
  };
  struct Graph {
    // Of the NCCL kernels of its first launch, in the order that they began. 0 if not recorded.
    std::vector<uint64_t> nodes;
    size_t most_kernels = 0;  // Of NCCL's, in any launch.
    int64_t first_end_ns = 0;
    int64_t last_end_ns = 0;
    std::vector<size_t> candidates;  // The captures that it can have been made from.
  };

  std::vector<Capture> captures;     // In the order that they were made.
  std::map<uint32_t, Graph> graphs;  // By id.
};

// Reads the rank once through. Empty if some kernel may be missing, or some operation's capture is
// not known.
GraphCaptures ReadGraphCaptures(const RankTrace& rank, const Catalog& catalog);

}  // namespace libprof
