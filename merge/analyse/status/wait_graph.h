// Finds deadlocks in a wait-for graph whose waits may need all of some ranks or any one of them. In
// such a graph a cycle is not enough: a deadlock is a knot, a group from which no path leads out.
//
// First every node that can go on is removed, and then every node that is freed by that, until
// nothing changes. The knots are the strongly connected components of the remainder that no edge
// leaves. This file knows nothing of MPI, and ranks are indices from 0.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace libprof {

// Ranks that are waited for together. Many waiters may share one.
struct Target {
  std::vector<uint32_t> ranks;
  bool any = false;  // One of them is enough.
};

// A blocked thread. It goes on once all of its `needs_all` can act or, with none, one of its
// `needs_any`.
struct Waiter {
  uint32_t rank = 0;
  std::vector<uint32_t> needs_all;  // Indices of targets.
  std::vector<uint32_t> needs_any;
};

// The groups of ranks that wait only for each other, each ascending. A rank can act if it has no
// waiter, or if any of its waiters can go on. Those that only wait for a group are not in it.
std::vector<std::vector<uint32_t>> FindKnots(size_t ranks, const std::vector<Target>& targets,
                                             const std::vector<Waiter>& waiters);

}  // namespace libprof
