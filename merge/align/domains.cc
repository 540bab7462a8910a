#include "merge/align/domains.h"

#include <cmath>
#include <map>

namespace libprof {
namespace {

using Knot = TickScale::Knot;

// A ClockPoint this near to a straight line shows only the noise of reading two clocks.
constexpr double kNoiseNs = 2000;
// Processes whose monotonic clocks are set this differently are in different time namespaces.
constexpr double kSameSettingNs = 1e6;

double Since(uint64_t value, uint64_t origin) {
  return static_cast<double>(static_cast<int64_t>(value - origin));
}

uint64_t Baseline(const RankTrace& rank) {
  const ClockPoint& start = rank.process.start;
  return rank.last_clock.monotonic_ns > start.monotonic_ns ? rank.last_clock.ticks - start.ticks
                                                           : 0;
}

uint64_t Setting(const RankTrace& rank) {
  return rank.process.start_unix_ns - rank.process.start.monotonic_ns;
}

double Rate(const Knot& from, const Knot& to) {
  return static_cast<double>(to.ns - from.ns) / static_cast<double>(to.ticks - from.ticks);
}

// The ends, and the points at which the rate changed (Douglas and Peucker's method).
std::vector<Knot> Corners(const std::vector<Knot>& points) {
  std::vector<Knot> corners{points.front()};
  std::vector<size_t> ends{points.size() - 1};
  for (size_t begin = 0; !ends.empty();) {
    const Knot& from = points[begin];
    const double rate = Rate(from, points[ends.back()]);
    std::pair<double, size_t> farthest{0, begin};
    for (size_t at = begin + 1; at < ends.back(); ++at) {
      const double off = static_cast<double>(points[at].ns - from.ns) -
                         rate * static_cast<double>(points[at].ticks - from.ticks);
      farthest = std::max(farthest, {std::abs(off), at});
    }
    if (farthest.first > kNoiseNs) {
      ends.push_back(farthest.second);
    } else {
      begin = ends.back();
      ends.pop_back();
      corners.push_back(points[begin]);
    }
  }
  return corners;
}

TickScale OwnScale(const Run& run, const std::vector<uint32_t>& ranks) {
  // The rank that ran longest has measured the clock's rate best.
  const RankTrace& reference =
      run.ranks[std::ranges::max(ranks, {}, [&](uint32_t at) { return Baseline(run.ranks[at]); })];
  const ClockPoint& start = reference.process.start;
  const double start_ns =
      Since(reference.process.start_unix_ns, run.ranks.front().process.start_unix_ns);
  // Apart, since a date that is years off would leave no room for the run.
  const auto placed = [&](const TickScale& scale) {
    return scale.AffineCorrected(std::clamp(start_ns, -3e16, 3e16), 0);
  };

  std::vector<Knot> read;
  const auto add = [&](const ClockPoint& point) {
    read.push_back({TickScale::Clamp(Since(point.ticks, start.ticks)),
                    TickScale::Clamp(Since(point.monotonic_ns, start.monotonic_ns))});
  };
  for (const uint32_t index : ranks) {
    const RankTrace& rank = run.ranks[index];
    if (std::abs(Since(Setting(rank), Setting(reference))) > kSameSettingNs) continue;
    add(rank.process.start);
    add(rank.last_clock);
    std::ranges::for_each(rank.clock_points, add);
  }
  std::ranges::sort(read, {}, &Knot::ticks);
  std::vector<Knot> points{read.front()};
  for (const Knot& point : read) {
    if (point.ticks > points.back().ticks && point.ns > points.back().ns) points.push_back(point);
  }
  if (points.size() == 1) return placed({start.ticks, points, 1});

  std::vector<Knot> corners = Corners(points);
  if (corners.size() == 2) corners.pop_back();  // The mean rate says it all.
  return placed({start.ticks, corners, Rate(points.front(), points.back())});
}

}  // namespace

std::vector<Domain> FindDomains(const Run& run) {
  std::vector<Domain> domains;
  std::map<std::string_view, size_t> by_name;
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    const auto [entry, added] =
        by_name.try_emplace(run.ranks[index].process.clock_domain, domains.size());
    if (added) domains.emplace_back();
    domains[entry->second].ranks.push_back(index);
  }
  for (Domain& domain : domains) domain.scale = OwnScale(run, domain.ranks);
  return domains;
}

}  // namespace libprof
