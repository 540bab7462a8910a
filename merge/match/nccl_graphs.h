#pragma once

#include <map>
#include <memory>

#include "merge/match/nccl_operation.h"
#include "merge/model/run.h"

namespace libprof {

// Finds the operations that a graph's NCCL kernels run. NCCL describes them once, at their capture,
// and nothing says which graph a capture became. So a graph is tied only where no other choice is
// possible: the trace has all kernels, and all captures of as many kernels hold the same operations
// on one communicator, which runs them in order.
class NcclGraphs {
 public:
  // Reads a rank that has captures once through. The operations' texts go into `catalog`.
  NcclGraphs(const RankTrace& rank, const Catalog& catalog);

  // Whether the replays of that capture are counted in its place.
  bool IsReplayed(uint32_t capture) const { return replayed_.contains(capture); }
  // For each NCCL kernel of a graph, in the order that they began. Empty if it is not tied.
  std::vector<NcclOperation> OperationsOfNext(uint32_t graph);

 private:
  struct Replays {
    std::vector<std::vector<NcclOperation>> kernels;
    uint64_t count = 0;  // So far, of all graphs that hold these.
  };
  struct Graph {
    std::shared_ptr<Replays> replays;
    uint64_t replay = 0;
    size_t next = 0;
  };

  std::map<uint32_t, Graph> graphs_;
  std::set<uint32_t> replayed_;
};

}  // namespace libprof
