#include "merge/match/graph_captures.h"

#include <utility>

namespace libprof {
namespace {

// Tells whether each capture was instantiated once, before the next began, and never changed. That
// is what PyTorch does. The graphs are then in the order of their captures.
class InstantiationOrder {
 public:
  void Add(const RunActivity& call, GraphCall step) {
    if (step == GraphCall::kNone) return;
    // The driver's call inside one of the runtime's.
    if (call.shape.thread == thread_ && call.begin_ns < end_ns_) return;
    thread_ = call.shape.thread;
    end_ns_ = call.end_ns;
    GraphCall expected = GraphCall::kBeginCapture;
    if (last_ == GraphCall::kBeginCapture) expected = GraphCall::kEndCapture;
    if (last_ == GraphCall::kEndCapture) expected = GraphCall::kInstantiate;
    is_broken_ = is_broken_ || step != expected;
    last_ = step;
  }
  bool holds() const { return last_ != GraphCall::kNone && !is_broken_; }

 private:
  GraphCall last_ = GraphCall::kNone;
  uint32_t thread_ = 0;
  int64_t end_ns_ = kLongAgoNs;
  bool is_broken_ = false;
};

class CaptureLog {
 public:
  void AddOperation(const RunActivity& operation) {
    Described& own = captures_[operation.shape.graph];
    own.first_ns = std::min(own.first_ns, operation.begin_ns);
    own.kernels[operation.id].push_back(OperationOf(operation));
  }

  void AddKernel(const RunActivity& kernel) {
    Launched& own = graphs_[kernel.shape.graph];
    if (std::exchange(own.id, kernel.id) != kernel.id || own.launches == 0) {
      ++own.launches;
      own.kernels = 0;
    }
    own.graph.most_kernels = std::max(own.graph.most_kernels, ++own.kernels);
    own.graph.last_end_ns = kernel.end_ns;
    if (own.launches != 1) return;
    own.graph.nodes.push_back(kernel.value);
    own.graph.first_end_ns = kernel.end_ns;
  }

  GraphCaptures Finish() {
    if (captures_.contains(kUnknownCapture)) return {};
    std::map<uint64_t, GraphCaptures::Capture> by_first_launch;
    for (auto& [number, own] : captures_) {
      GraphCaptures::Capture capture{number, own.first_ns};
      uint64_t last = 0;
      for (auto& [launch, operations] : own.kernels) {
        if (last >> kNcclGroupShift == launch >> kNcclGroupShift && !capture.kernels.empty() &&
            MemberOf(capture.kernels.back().front()) != MemberOf(operations.front()))
          capture.is_ordered = false;
        last = launch;
        capture.kernels.push_back(std::move(operations));
      }
      by_first_launch.emplace(own.kernels.begin()->first, std::move(capture));
    }
    GraphCaptures all;
    for (auto& [launch, capture] : by_first_launch) all.captures.push_back(std::move(capture));
    for (auto& [id, own] : graphs_) all.graphs.emplace(id, std::move(own.graph));
    return all;
  }

 private:
  struct Described {
    int64_t first_ns = kNeverNs;
    // By their launches' ids, which ascend from one group of calls to the next.
    std::map<uint64_t, std::vector<NcclOperation>> kernels;
  };
  struct Launched {
    GraphCaptures::Graph graph;
    uint64_t id = 0;  // Of its latest launch.
    uint64_t launches = 0;
    size_t kernels = 0;  // Of that launch.
  };

  std::map<uint32_t, Described> captures_;
  std::map<uint32_t, Launched> graphs_;
};

// The graphs' ids ascend as they are instantiated, so each takes a later capture than the one
// before it. What is left lies between the earliest such assignment and the latest. False
// if there is none.
bool KeepInOrder(std::map<uint32_t, GraphCaptures::Graph>& graphs) {
  std::vector<std::vector<size_t>*> lists;
  for (auto& [id, graph] : graphs) {
    if (!graph.candidates.empty()) lists.push_back(&graph.candidates);
  }
  for (size_t at = 1; at < lists.size(); ++at) {
    std::erase_if(*lists[at], [&](size_t own) { return own <= lists[at - 1]->front(); });
    if (lists[at]->empty()) return false;
  }
  for (size_t at = lists.size(); at > 1; --at)
    std::erase_if(*lists[at - 2], [&](size_t own) { return own >= lists[at - 1]->back(); });
  return true;
}

void FindCandidates(GraphCaptures& all, bool is_in_order) {
  for (auto& [id, graph] : all.graphs) {
    graph.candidates.clear();
    // Otherwise it may have been updated from a later capture.
    const int64_t by_ns = is_in_order ? graph.first_end_ns : graph.last_end_ns;
    for (size_t at = 0; at < all.captures.size(); ++at) {
      const GraphCaptures::Capture& capture = all.captures[at];
      if (capture.kernels.size() == graph.most_kernels && capture.described_ns <= by_ns)
        graph.candidates.push_back(at);
    }
  }
  if (is_in_order && !KeepInOrder(all.graphs)) FindCandidates(all, false);
}

}  // namespace

GraphCaptures ReadGraphCaptures(const RankTrace& rank, const Catalog& catalog) {
  if (!rank.activities.has_captures || !rank.HasAllGpuWork()) return {};
  CaptureLog log;
  InstantiationOrder order;
  ReadContext context(catalog);
  ActivityReader reader(rank, context);
  for (RunActivity activity; reader.Next(activity);) {
    const ActivityShape::Numbers& shape = activity.shape;
    const CudaInfo& info = catalog.CudaInfoOf(activity.name);
    if (shape.kind == ActivityKind::kGap) return {};
    if (activity.IsCall()) order.Add(activity, info.graph_call);
    if (shape.graph == 0) continue;
    if (shape.kind == ActivityKind::kNcclOperation) log.AddOperation(activity);
    if (shape.kind == ActivityKind::kKernel && info.is_nccl_kernel) log.AddKernel(activity);
  }
  if (context.losses.events != 0) return {};
  GraphCaptures all = log.Finish();
  FindCandidates(all, order.holds());
  return all;
}

}  // namespace libprof
