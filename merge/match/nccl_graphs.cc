#include "merge/match/nccl_graphs.h"

#include <utility>

namespace libprof {
namespace {

using Capture = GraphCaptures::Capture;

bool AreAlike(const Capture& one, const Capture& other) {
  const auto key = [](const NcclOperation& own) {
    return std::tuple(own.function, MemberOf(own), own.peer_plus_one, own.bytes, own.datatype);
  };
  return one.is_ordered == other.is_ordered &&
         std::ranges::equal(one.kernels, other.kernels,
                            [&](const auto& kernel, const auto& other_kernel) {
                              return std::ranges::equal(kernel, other_kernel, {}, key, key);
                            });
}

bool HasOneCommunicator(const Capture& capture) {
  return std::ranges::all_of(capture.kernels, [&](const auto& kernel) {
    return MemberOf(kernel.front()) == MemberOf(capture.kernels.front().front());
  });
}

// CUDA numbers a graph's nodes as they are captured, but does not promise to. So this holds the
// numbers against what NCCL does promise: that a communicator runs its kernels in order.
// `began` has the nodes in the order that they began, and `ascending` has them sorted.
bool NodesFit(const Capture& capture, const std::vector<uint64_t>& began,
              const std::vector<uint64_t>& ascending) {
  if (!capture.is_ordered || began.size() != capture.kernels.size() || ascending.front() == 0 ||
      std::ranges::adjacent_find(ascending) != ascending.end())
    return false;
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> last_nodes;
  return std::ranges::all_of(began, [&](uint64_t node) {
    const auto at = std::ranges::lower_bound(ascending, node) - ascending.begin();
    return std::exchange(last_nodes[MemberOf(capture.kernels[at].front())], node) < node;
  });
}

}  // namespace

std::optional<NcclGraphs::Graph> NcclGraphs::Tie(const GraphCaptures& all,
                                                 const GraphCaptures::Graph& graph) {
  if (graph.candidates.empty()) return std::nullopt;
  const Capture& first = all.captures[graph.candidates.front()];
  const auto is_alike = [&](size_t at) { return AreAlike(first, all.captures[at]); };
  if (!std::ranges::all_of(graph.candidates, is_alike)) return std::nullopt;
  if (HasOneCommunicator(first)) return Graph{first.kernels};
  Graph tied{first.kernels, graph.nodes};
  std::ranges::sort(tied.nodes);
  if (!NodesFit(first, graph.nodes, tied.nodes)) return std::nullopt;
  return tied;
}

NcclGraphs::NcclGraphs(const RankTrace& rank, const Catalog& catalog) {
  const GraphCaptures all = ReadGraphCaptures(rank, catalog);
  std::set<size_t> is_uncertain;
  for (const auto& [id, graph] : all.graphs) {
    if (std::optional<Graph> tied = Tie(all, graph)) {
      graphs_.emplace(id, std::move(*tied));
      for (const size_t at : graph.candidates) replayed_.insert(all.captures[at].number);
    } else {
      is_uncertain.insert(graph.candidates.begin(), graph.candidates.end());
    }
  }
  for (size_t at = 0; at < all.captures.size(); ++at) {
    for (const std::vector<NcclOperation>& kernel : all.captures[at].kernels) {
      for (const NcclOperation& own : kernel) {
        uint64_t& first = replays_.try_emplace(SignatureOf(own), Replays{own.sequence_plus_one})
                              .first->second.first_sequence;
        if (is_uncertain.contains(at)) first = 0;
      }
    }
  }
}

std::vector<NcclOperation> NcclGraphs::OperationsOfNext(const RunActivity& kernel) {
  constexpr int kReplayShift = 24;
  const auto found = graphs_.find(kernel.shape.graph);
  if (found == graphs_.end()) return {};
  Graph& own = found->second;
  size_t at = std::exchange(own.next, (own.next + 1) % own.kernels.size());
  if (!own.nodes.empty()) {
    at = static_cast<size_t>(std::ranges::lower_bound(own.nodes, kernel.value) - own.nodes.begin());
    if (at == own.nodes.size() || own.nodes[at] != kernel.value) return {};
  }
  std::vector<NcclOperation> operations = own.kernels[at];
  for (NcclOperation& operation : operations) {
    Replays& replays = replays_[SignatureOf(operation)];
    operation.captured = false;
    operation.sequence_plus_one = replays.first_sequence != 0
                                      ? replays.first_sequence + (++replays.count << kReplayShift)
                                      : 0;
  }
  return operations;
}

}  // namespace libprof
