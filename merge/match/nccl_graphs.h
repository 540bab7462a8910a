#pragma once

#include <map>
#include <set>

#include "merge/match/graph_captures.h"

namespace libprof {

// Finds the operations that a CUDA graph's NCCL kernels run. NCCL reports an operation when it is
// captured, and not when it is replayed, so each graph must be tied to its capture. That is done
// only where it is unambiguous: all captures that the graph can have come from hold the same
// operations, and each of its kernels can be told from the others.
class NcclGraphs {
 public:
  // Reads a rank that has captures once through.
  NcclGraphs(const RankTrace& rank, const Catalog& catalog);

  // Whether the replays of that capture are counted in its place.
  bool IsReplayed(uint32_t capture) const { return replayed_.contains(capture); }
  // For each NCCL kernel of a graph, in the order that they began. Empty if it is not tied.
  std::vector<NcclOperation> OperationsOfNext(const RunActivity& kernel);

 private:
  // Members may divide their operations among graphs differently, so replays are numbered by what
  // all agree on: communicator and member, function, peer and size.
  using Signature = std::tuple<std::pair<uint64_t, uint32_t>, NcclFunction, uint32_t, uint64_t>;
  struct Replays {
    uint64_t first_sequence = 0;  // Of those captured. 0 if some replays cannot be counted.
    uint64_t count = 0;
  };
  struct Graph {
    std::vector<std::vector<NcclOperation>> kernels;
    std::vector<uint64_t> nodes;  // Of those, ascending. Empty if they run in that order.
    size_t next = 0;
  };

  static Signature SignatureOf(const NcclOperation& own) {
    return {MemberOf(own), own.function, own.peer_plus_one, own.bytes};
  }
  static std::optional<Graph> Tie(const GraphCaptures& all, const GraphCaptures::Graph& graph);

  std::map<uint32_t, Graph> graphs_;
  std::map<Signature, Replays> replays_;
  std::set<uint32_t> replayed_;
};

}  // namespace libprof
