#include "merge/analyse/memory/children.h"

#include "merge/model/intervals.h"

namespace libprof {
namespace {

// Workers may start late and end early. But a tool that grows for a small part of the run, such as
// a compiler, is no leak of the job's.
Growth GrowthOfChildren(std::span<const Level> levels, const Interval& with_children,
                        const Steps& steps, double drift_bytes) {
  const int64_t run_ns = levels.back().at_ns - levels.front().at_ns;
  if (with_children.end_ns - with_children.begin_ns >= run_ns / 2) {
    Growth growth =
        MeasureGrowth({std::ranges::lower_bound(levels, with_children.begin_ns, {}, &Level::at_ns),
                       std::ranges::upper_bound(levels, with_children.end_ns, {}, &Level::at_ns)},
                      steps, drift_bytes);
    if (growth.unavailable.empty()) return growth;
  }
  return MeasureGrowth(levels, steps, drift_bytes);
}

}  // namespace

ChildrenMemory MeasureChildren(const Usage& usage, size_t points, const Steps& steps) {
  using enum Diagnostic::Code;
  if (usage.readings.empty()) return {Diagnostic::Quoted(usage.unavailable)};
  if (usage.header.format_version < 2) return {{kChildrenNotRecorded}};
  // The reading that finds the first child lacks them, and so may the next. A failure lasts.
  constexpr size_t kLatest = 3;
  if (std::ranges::all_of(
          std::span(usage.readings).last(std::min(usage.readings.size(), kLatest)),
          [](const UsageReading& reading) { return reading.children == kNoReading; }))
    return {{kChildrenUnread}};
  ChildrenMemory children;
  Series series;
  std::optional<uint64_t> first_cpu_ns;
  Interval with_children;
  for (const Usage::Reading& reading : usage.readings) {
    if (reading.children == kNoReading) continue;
    series.Add({reading.at_ns, static_cast<double>(reading.children_bytes)});
    if (!first_cpu_ns) first_cpu_ns = reading.children_cpu_ns;
    children.cpu_ns =
        std::max(children.cpu_ns,
                 reading.children_cpu_ns - std::min(*first_cpu_ns, reading.children_cpu_ns));
    if (reading.children == 0) continue;
    with_children = {children.count == 0 ? reading.at_ns : with_children.begin_ns, reading.at_ns};
    children.count = std::max(children.count, reading.children);
  }
  // With none, there is no leak however short the run.
  if (children.count == 0) return children;
  const Series::Stretch whole = series.Whole();
  const Level peak = whole.highest.value_or(Level{});
  children.peak = static_cast<uint64_t>(TickScale::Clamp(peak.bytes));
  children.peak_ns = peak.at_ns;
  children.mean = whole.Mean();
  // Forked ones copy pages of all that they share with the rank.
  const double drift_bytes =
      DriftOf(static_cast<double>(usage.readings.back().resident) + children.mean);
  children.growth = GrowthOfChildren(series.levels(), with_children, steps, drift_bytes);
  children.curve = series.Outline(points);
  return children;
}

}  // namespace libprof
