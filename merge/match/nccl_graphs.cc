#include "merge/match/nccl_graphs.h"

#include <utility>

namespace libprof {
namespace {

// The operations of each kernel, by its launch's id. Those ascend in the order of the calls.
using Capture = std::map<uint64_t, std::vector<NcclOperation>>;

struct GraphLaunches {
  uint64_t id = 0;  // Of the latest.
  size_t kernels = 0;
  size_t most_kernels = 0;
};

bool AreAlike(const Capture& one, const Capture& other) {
  const auto key = [](const NcclOperation& own) {
    return std::tuple(own.function, own.communicator, own.peer_plus_one, own.bytes, own.datatype);
  };
  return std::ranges::equal(one, other, [&](const auto& kernel, const auto& twin) {
    return std::ranges::equal(kernel.second, twin.second, {}, key, key);
  });
}

bool HasOneCommunicator(const Capture& capture) {
  std::set<std::pair<uint64_t, uint32_t>> members;
  for (const auto& [launch, operations] : capture) {
    for (const NcclOperation& own : operations)
      members.emplace(own.communicator, own.member_plus_one);
  }
  return members.size() == 1;
}

struct Seen {
  std::map<uint32_t, Capture> captures;
  std::map<uint32_t, GraphLaunches> graphs;
};

// Empty if some kernel may be missing, or some operation's capture is not known.
Seen ReadGraphs(const RankTrace& rank, const Catalog& catalog) {
  Seen seen;
  auto& [captures, graphs] = seen;
  ReadContext context(catalog);
  ActivityReader reader(rank, context);
  for (RunActivity activity; reader.Next(activity);) {
    const ActivityShape::Numbers& shape = activity.shape;
    if (shape.kind == ActivityKind::kGap) return {};
    if (shape.graph == 0) continue;
    if (shape.kind == ActivityKind::kNcclOperation) {
      captures[shape.graph][activity.id].push_back(OperationOf(activity));
    } else if (shape.kind == ActivityKind::kKernel &&
               catalog.CudaInfoOf(activity.name).is_nccl_kernel) {
      GraphLaunches& own = graphs[shape.graph];
      own.kernels = std::exchange(own.id, activity.id) == activity.id ? own.kernels + 1 : 1;
      own.most_kernels = std::max(own.most_kernels, own.kernels);
    }
  }
  if (captures.contains(kUnknownCapture) || context.losses.events != 0) return {};
  return seen;
}

}  // namespace

NcclGraphs::NcclGraphs(const RankTrace& rank, const Catalog& catalog) {
  if (!rank.activities.has_captures || !rank.HasAllGpuWork()) return;
  const Seen seen = ReadGraphs(rank, catalog);
  const std::map<uint32_t, Capture>& captures = seen.captures;
  std::map<size_t, std::vector<uint32_t>> captures_by_size;
  std::map<size_t, std::vector<uint32_t>> graphs_by_size;
  for (const auto& [number, capture] : captures) captures_by_size[capture.size()].push_back(number);
  for (const auto& [graph, own] : seen.graphs) graphs_by_size[own.most_kernels].push_back(graph);
  for (const auto& [size, numbers] : captures_by_size) {
    const Capture& first = captures.at(numbers.front());
    const auto is_alike = [&](uint32_t number) { return AreAlike(first, captures.at(number)); };
    if (!graphs_by_size.contains(size) || !HasOneCommunicator(first) ||
        !std::ranges::all_of(numbers, is_alike)) {
      continue;
    }
    const auto replays = std::make_shared<Replays>();
    for (const auto& [launch, operations] : first) replays->kernels.push_back(operations);
    for (const uint32_t graph : graphs_by_size[size]) graphs_[graph] = {replays};
    replayed_.insert(numbers.begin(), numbers.end());
  }
}

std::vector<NcclOperation> NcclGraphs::OperationsOfNext(uint32_t graph) {
  // Members match by the operation's number among those captured, and by that of its replay.
  constexpr int kReplayShift = 24;
  const auto found = graphs_.find(graph);
  if (found == graphs_.end()) return {};
  Graph& own = found->second;
  if (own.next == 0) own.replay = ++own.replays->count;
  std::vector<NcclOperation> operations = own.replays->kernels[own.next];
  own.next = (own.next + 1) % own.replays->kernels.size();
  for (NcclOperation& operation : operations) {
    operation.captured = false;
    operation.sequence_plus_one += own.replay << kReplayShift;
  }
  return operations;
}

}  // namespace libprof
