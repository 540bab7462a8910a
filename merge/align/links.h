#pragma once

#include <limits>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "merge/align/bounds.h"
#include "merge/base/disjoint_sets.h"
#include "merge/model/tick_scale.h"

namespace libprof {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Of the bounds from one domain to another, those that can limit a steady drift: the lower convex
// hull of slack over time.
class Hull {
 public:
  struct Point {
    double cause_ns = 0;
    double slack_ns = 0;
  };

  void Add(const Bound& bound);
  // The rest holds only after this.
  void Compact();

  const std::vector<Point>& points() const { return points_; }
  // Infinite if it is empty.
  double LeastSlack() const;
  // Outside the time that it covers, the least.
  double SlackAt(double ns) const;

 private:
  std::vector<Point> points_;
};

// The hulls between domains. Where all talk to all, only a few pairs are kept for each domain, but
// always enough to connect them.
class Links {
 public:
  struct Link {
    Hull out;
    Hull in;
  };

  explicit Links(size_t domains);

  void Add(const Bound& bound);
  void Add(std::span<const Bound> bounds) {
    for (const Bound& bound : bounds) Add(bound);
  }
  // Bounds that stand for all that were added, to be added to other Links.
  std::vector<Bound> Corners();
  void Finish();

  // By the domain at the other end.
  const std::map<uint32_t, Link>& Of(uint32_t domain) const { return links_[domain]; }

  // How far each domain could be moved against the first before something ran backwards. Nothing
  // where there is no limit in one direction.
  std::vector<std::optional<int64_t>> Uncertainties() const;

 private:
  std::vector<double> Distances(Hull Link::*direction, double ns) const;

  std::vector<std::map<uint32_t, Link>> links_;
  DisjointSets groups_;       // Of the domains that links connect.
  std::optional<Span> span_;  // Of the causes.
};

}  // namespace libprof
