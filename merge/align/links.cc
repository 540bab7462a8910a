#include "merge/align/links.h"

#include <cmath>
#include <limits>
#include <queue>

namespace libprof {
namespace {

constexpr size_t kMaxPoints = 64;
constexpr size_t kEnoughLinks = 12;

bool IsBelow(const Hull::Point& point, const Hull::Point& left, const Hull::Point& right) {
  return (point.slack_ns - left.slack_ns) * (right.cause_ns - left.cause_ns) <
         (right.slack_ns - left.slack_ns) * (point.cause_ns - left.cause_ns);
}

}  // namespace

void Hull::Add(const Bound& bound) {
  points_.push_back({static_cast<double>(bound.cause.ns), static_cast<double>(bound.Slack())});
  if (points_.size() == kMaxPoints) Compact();
}

void Hull::Compact() {
  const auto order = [](const Point& point) { return std::pair(point.cause_ns, point.slack_ns); };
  if (!std::ranges::is_sorted(points_, {}, order)) std::ranges::sort(points_, {}, order);
  size_t kept = 0;
  for (const Point point : points_) {
    if (kept > 0 && points_[kept - 1].cause_ns == point.cause_ns) continue;
    while (kept > 1 && !IsBelow(points_[kept - 1], points_[kept - 2], point)) --kept;
    points_[kept++] = point;
  }
  // Only a clock whose rate keeps changing has so many corners. The closest ones say the least.
  points_.resize(kept);
  while (points_.size() > kMaxPoints / 2) {
    std::pair<double, size_t> closest{kInfinity, 1};
    for (size_t at = 1; at + 1 < points_.size(); ++at) {
      closest = std::min(closest, {points_[at + 1].cause_ns - points_[at - 1].cause_ns, at});
    }
    points_.erase(points_.begin() + static_cast<ptrdiff_t>(closest.second));
  }
}

double Hull::LeastSlack() const {
  return points_.empty() ? kInfinity : std::ranges::min(points_, {}, &Point::slack_ns).slack_ns;
}

double Hull::SlackAt(double ns) const {
  const auto next = std::ranges::upper_bound(points_, ns, {}, &Point::cause_ns);
  if (next == points_.begin() || next == points_.end()) return LeastSlack();
  const Point& last = next[-1];
  return std::lerp(last.slack_ns, next->slack_ns,
                   (ns - last.cause_ns) / (next->cause_ns - last.cause_ns));
}

Links::Links(size_t domains) : links_(domains), groups_(domains) {}

void Links::Add(const Bound& bound) {
  const uint32_t from = bound.cause.domain;
  const uint32_t to = bound.effect.domain;
  auto link = links_[from].find(to);
  if (link == links_[from].end()) {
    // Those of the first domain are kept too: everything is measured against it.
    const bool wanted = std::min(links_[from].size(), links_[to].size()) < kEnoughLinks ||
                        from == 0 || to == 0 || groups_.Find(from) != groups_.Find(to);
    if (!wanted) return;
    groups_.Join(from, to);
    link = links_[from].try_emplace(to).first;
    links_[to].try_emplace(from);
  }
  link->second.out.Add(bound);
  const int64_t ns = bound.cause.ns;
  span_ = span_ ? Span{std::min(span_->begin_ns, ns), std::max(span_->end_ns, ns)} : Span{ns, ns};
}

std::vector<Bound> Links::Corners() {
  std::vector<Bound> corners;
  for (uint32_t from = 0; from < links_.size(); ++from) {
    for (auto& [to, link] : links_[from]) {
      link.out.Compact();
      for (const Hull::Point& point : link.out.points()) {
        const auto cause_ns = static_cast<int64_t>(point.cause_ns);
        corners.push_back(
            {{from, cause_ns}, {to, cause_ns + static_cast<int64_t>(point.slack_ns)}});
      }
    }
  }
  return corners;
}

void Links::Finish() {
  for (uint32_t from = 0; from < links_.size(); ++from) {
    for (auto& [to, link] : links_[from]) {
      link.out.Compact();
      links_[to].at(from).in = link.out;
    }
  }
}

// The least sum of slacks on a route between the first domain and each other.
std::vector<double> Links::Distances(Hull Link::*direction, double ns) const {
  using Reach = std::pair<double, uint32_t>;
  std::vector<double> distances(links_.size(), kInfinity);
  std::priority_queue<Reach, std::vector<Reach>, std::greater<>> nearest;
  nearest.emplace(0, 0);
  while (!nearest.empty()) {
    const auto [distance, domain] = nearest.top();
    nearest.pop();
    if (distance >= distances[domain]) continue;
    distances[domain] = distance;
    for (const auto& [other, link] : links_[domain]) {
      // What still runs backwards is off by at least that much.
      nearest.emplace(distance + std::abs((link.*direction).SlackAt(ns)), other);
    }
  }
  return distances;
}

std::vector<std::optional<int64_t>> Links::Uncertainties() const {
  const Span span = span_.value_or(Span{});
  std::vector<double> widest(links_.size());
  // Not at the very ends, where a hull is only the first or last message, however long that lay.
  for (const double part : {0.25, 0.5, 0.75}) {
    for (Hull Link::*direction : {&Link::out, &Link::in}) {
      const double ns = static_cast<double>(span.begin_ns) + part * span.Length();
      std::ranges::transform(widest, Distances(direction, ns), widest.begin(), std::ranges::max);
    }
  }
  std::vector<std::optional<int64_t>> uncertainties(widest.size());
  for (size_t domain = 0; domain < widest.size(); ++domain) {
    if (widest[domain] < kInfinity) uncertainties[domain] = TickScale::Clamp(widest[domain]);
  }
  return uncertainties;
}

}  // namespace libprof
