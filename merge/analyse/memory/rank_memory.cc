#include "merge/analyse/memory/rank_memory.h"

namespace libprof {
namespace {

constexpr size_t kLastReadings = 10;

uint64_t Rise(uint64_t from, uint64_t to) { return to - std::min(from, to); }

// A process can take a lot between two readings, so the last rise is taken to go on for two more.
OutOfMemory DiagnoseOutOfMemory(const Usage& usage, const Liveness& liveness,
                                bool kill_was_counted) {
  if (liveness.state != RankState::kDied && liveness.state != RankState::kAborted)
    return OutOfMemory::kNo;
  const std::vector<Usage::Reading>& readings = usage.readings;
  const std::optional<Pressure> last = PressureOf(usage.header, readings.back());
  if (!last) return OutOfMemory::kNo;
  Pressure next = *last;
  const Usage::Reading& before = readings[readings.size() - std::min<size_t>(readings.size(), 2)];
  next.used += 2 * Rise(before.resident, readings.back().resident);
  // Each process has a `ulimit -v` of its own.
  if (last->limit != Pressure::Limit::kAddressSpace && readings.back().children != kNoReading)
    next.used += 2 * Rise(before.children_bytes, readings.back().children_bytes);
  if (next.Share() < 0.85) return OutOfMemory::kNo;
  // The kernel kills for a cgroup or a host. Past `ulimit -v`, the program ends itself.
  const bool fits = last->limit == Pressure::Limit::kAddressSpace || !liveness.EndedItself();
  if (!fits) return OutOfMemory::kPossibly;
  if (kill_was_counted && last->limit == Pressure::Limit::kGroup) return OutOfMemory::kCertainly;
  return next.Share() >= 0.97 ? OutOfMemory::kProbably : OutOfMemory::kPossibly;
}

}  // namespace

std::vector<RankMemory::Point> CurveOf(const std::vector<Usage::Reading>& readings, size_t points) {
  const int64_t step_ns =
      (readings.back().at_ns - readings.front().at_ns) / static_cast<int64_t>(points);
  std::vector<RankMemory::Point> curve{{readings.front().at_ns, readings.front().resident}};
  const Usage::Reading* before = &readings.front();
  uint64_t most = 0;
  for (const Usage::Reading& reading : std::span(readings).subspan(1)) {
    most = std::max(most, reading.resident);
    const int64_t ns = reading.at_ns - before->at_ns;
    if (ns < step_ns && &reading != &readings.back()) continue;
    curve.push_back(
        {reading.at_ns, most,
         static_cast<double>(Rise(before->cpu_ns, reading.cpu_ns)) / static_cast<double>(ns)});
    before = &reading;
    most = 0;
  }
  if (curve.size() > 1) curve.front().cores = curve[1].cores;
  return curve;
}

Series ResidentOf(const Usage& usage) {
  Series series;
  for (const Usage::Reading& reading : usage.readings)
    series.Add({reading.at_ns, static_cast<double>(reading.resident)});
  return series;
}

Series HeadroomOf(const Usage& usage) {
  Series series;
  for (const Usage::Reading& reading : usage.readings) {
    if (const std::optional<Pressure> pressure = PressureOf(usage.header, reading)) {
      series.Add({reading.at_ns, static_cast<double>(pressure->Headroom())});
    }
  }
  return series;
}

std::optional<Pressure> PressureOf(const UsageHeader& header, const UsageReading& reading) {
  using Limit = Pressure::Limit;
  const uint64_t host_used = reading.host_available != kNoReading
                                 ? Rise(reading.host_available, header.host_total)
                                 : kNoReading;
  std::optional<Pressure> nearest;
  for (const Pressure& one :
       {Pressure{Limit::kGroup, header.group_limit, reading.group_used},
        Pressure{Limit::kHost, header.host_total, host_used},
        Pressure{Limit::kAddressSpace, header.address_limit, reading.address_space}}) {
    if (one.most == kNoReading || one.most == 0 || one.used == kNoReading) continue;
    KeepTighter(nearest, one);
  }
  return nearest;
}

RankMemory MeasureMemory(const Usage& usage, const Liveness& liveness, bool kill_was_counted,
                         size_t points, const Steps& steps) {
  const std::vector<Usage::Reading>& readings = usage.readings;
  if (readings.empty()) return {Diagnostic::Quoted(usage.unavailable)};
  const Usage::Reading& first = readings.front();
  const Usage::Reading& last = readings.back();
  RankMemory rank{.readings = readings.size(), .length_ns = last.at_ns - first.at_ns};
  for (const Usage::Reading& reading : readings) {
    if (reading.peak_resident > rank.peak) {
      // A few more pages at the end do not make that the time of the peak.
      if (reading.peak_resident - rank.peak > rank.peak / 200) rank.peak_ns = reading.at_ns;
      rank.peak = reading.peak_resident;
    }
    rank.peak_with_children =
        std::max({rank.peak_with_children, rank.peak, reading.ResidentWithChildren()});
    KeepTighter(rank.tightest, PressureOf(usage.header, reading));
  }
  const Series resident = ResidentOf(usage);
  rank.mean = resident.Whole().Mean();
  rank.growth = MeasureGrowth(resident.levels(), steps, DriftOf(rank.mean));
  rank.counted = {.cpu_ns = Rise(first.cpu_ns, last.cpu_ns),
                  .minor_faults = Rise(first.minor_faults, last.minor_faults),
                  .major_faults = Rise(first.major_faults, last.major_faults),
                  .preemptions = Rise(first.preemptions, last.preemptions)};
  rank.last.assign(
      readings.end() - static_cast<ptrdiff_t>(std::min(readings.size(), kLastReadings)),
      readings.end());
  rank.at_end = PressureOf(usage.header, last);
  rank.out_of_memory = DiagnoseOutOfMemory(usage, liveness, kill_was_counted);
  rank.curve = CurveOf(readings, points);
  rank.children = MeasureChildren(usage, points, steps);
  return rank;
}

}  // namespace libprof
