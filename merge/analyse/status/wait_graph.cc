#include "merge/analyse/status/wait_graph.h"

#include <algorithm>

namespace libprof {
namespace {

using Edges = std::vector<std::vector<uint32_t>>;

// The nodes are the ranks, then the targets, then the waiters. Each is freed by so many of those
// that it points to.
struct Graph {
  Edges edges;
  std::vector<size_t> missing;

  void Add(const std::vector<uint32_t>& to, size_t offset, bool any) {
    std::vector<uint32_t>& own = edges.emplace_back(to);
    for (uint32_t& node : own) node += static_cast<uint32_t>(offset);
    missing.push_back(any ? std::min<size_t>(own.size(), 1) : own.size());
  }
};

Edges Reversed(const Edges& edges) {
  Edges reversed(edges.size());
  for (uint32_t from = 0; from < edges.size(); ++from) {
    for (const uint32_t to : edges[from]) reversed[to].push_back(from);
  }
  return reversed;
}

// Leaves only the edges between nodes that are never freed.
void Reduce(Graph& graph) {
  const Edges reversed = Reversed(graph.edges);
  std::vector<uint32_t> freed;
  for (uint32_t node = 0; node < graph.edges.size(); ++node) {
    if (graph.missing[node] == 0) freed.push_back(node);
  }
  for (size_t at = 0; at < freed.size(); ++at) {
    for (const uint32_t node : reversed[freed[at]]) {
      if (graph.missing[node] != 0 && --graph.missing[node] == 0) freed.push_back(node);
    }
  }
  for (const uint32_t node : freed) graph.edges[node].clear();
  for (std::vector<uint32_t>& edges : graph.edges) {
    std::erase_if(edges, [&](uint32_t node) { return graph.missing[node] == 0; });
  }
}

// Appends what `start` reaches of the unseen nodes, each after all that it reaches first.
void Walk(const Edges& edges, uint32_t start, std::vector<bool>& seen,
          std::vector<uint32_t>& order) {
  if (seen[start]) return;
  seen[start] = true;
  std::vector<std::pair<uint32_t, size_t>> path{{start, 0}};
  while (!path.empty()) {
    auto& [node, next] = path.back();
    if (next == edges[node].size()) {
      order.push_back(node);
      path.pop_back();
    } else if (const uint32_t to = edges[node][next++]; !seen[to]) {
      seen[to] = true;
      path.emplace_back(to, 0);
    }
  }
}

// The strongly connected components that no edge leaves. The last node to finish on the reversed
// graph is in one; all that reaches it is then set aside.
Edges Sinks(const Edges& edges) {
  const Edges reversed = Reversed(edges);
  std::vector<bool> seen(edges.size());
  std::vector<uint32_t> order;
  for (uint32_t node = 0; node < edges.size(); ++node) Walk(reversed, node, seen, order);

  Edges sinks;
  std::vector<bool> taken(edges.size());
  std::vector<bool> aside(edges.size());
  std::vector<uint32_t> unused;
  std::ranges::reverse(order);
  for (const uint32_t node : order) {
    if (aside[node] || edges[node].empty()) continue;
    Walk(edges, node, taken, sinks.emplace_back());
    Walk(reversed, node, aside, unused);
  }
  return sinks;
}

}  // namespace

std::vector<std::vector<uint32_t>> FindKnots(size_t ranks, const std::vector<Target>& targets,
                                             const std::vector<Waiter>& waiters) {
  Edges waiters_of(ranks);
  for (uint32_t at = 0; at < waiters.size(); ++at) waiters_of[waiters[at].rank].push_back(at);
  Graph graph;
  for (const std::vector<uint32_t>& own : waiters_of) graph.Add(own, ranks + targets.size(), true);
  for (const Target& target : targets) graph.Add(target.ranks, 0, target.any);
  for (const Waiter& waiter : waiters) {
    graph.Add(waiter.needs_all.empty() ? waiter.needs_any : waiter.needs_all, ranks,
              waiter.needs_all.empty());
  }
  Reduce(graph);

  Edges knots = Sinks(graph.edges);
  for (std::vector<uint32_t>& knot : knots) {
    std::erase_if(knot, [&](uint32_t node) { return node >= ranks; });
    std::ranges::sort(knot);
  }
  std::ranges::sort(knots);
  return knots;
}

}  // namespace libprof
