// One rank's use of its host's memory and processors. Sizes are in bytes.
#pragma once

#include "merge/analyse/liveness.h"
#include "merge/analyse/memory/children.h"
#include "merge/read/usage_file.h"

namespace libprof {

// How near a reading was to the limit that it was nearest to.
struct Pressure {
  enum class Limit : uint8_t { kGroup, kHost, kAddressSpace };

  Limit limit = Limit::kHost;
  uint64_t most = 0;
  uint64_t used = 0;  // Of a group or a host, by all its processes.

  uint64_t Headroom() const { return most - std::min(used, most); }
  double Share() const { return static_cast<double>(used) / static_cast<double>(most); }
};

inline void KeepTighter(std::optional<Pressure>& kept, const std::optional<Pressure>& other) {
  if (other && (!kept || other->Headroom() < kept->Headroom())) kept = other;
}

// Nothing if no limit is known.
std::optional<Pressure> PressureOf(const UsageHeader& header, const UsageReading& reading);

Series ResidentOf(const Usage& usage);
Series HeadroomOf(const Usage& usage);

struct RankMemory {
  struct Point {
    int64_t at_ns = 0;
    uint64_t resident = 0;  // The most since the point before,
    double cores = 0;       // and the mean.
  };

  Diagnostic unavailable;  // If not empty, why nothing below is known.
  uint64_t readings = 0;
  uint64_t peak = 0;
  int64_t peak_ns = 0;  // Of the first reading after it.
  double mean = 0;
  Growth growth;
  std::optional<Pressure> tightest;
  std::optional<double> seconds_left;  // If it or its children leak: from its last reading.
  int64_t length_ns = 0;               // From its first reading to its last.
  UsageReading counted;                // The counters' rise in that time.
  std::vector<Usage::Reading> last;
  std::optional<Pressure> at_end;
  OutOfMemory out_of_memory = OutOfMemory::kNo;
  std::vector<Point> curve;
  ChildrenMemory children;          // Of the above, only `out_of_memory` counts them.
  uint64_t peak_with_children = 0;  // At one time.

  double PerSecond(uint64_t count) const {
    return static_cast<double>(count) * 1e9 / static_cast<double>(std::max<int64_t>(length_ns, 1));
  }
  double Cores() const { return PerSecond(counted.cpu_ns) / 1e9; }
  double CoresOfChildren() const { return PerSecond(children.cpu_ns) / 1e9; }
  // Its own and its children's.
  double LeakedPerSecond() const {
    return (growth.is_leak ? growth.bytes_per_s : 0) +
           (children.growth.is_leak ? children.growth.bytes_per_s : 0);
  }
};

// About that many points, evenly spread in time. There must be a reading.
std::vector<RankMemory::Point> CurveOf(const std::vector<Usage::Reading>& readings, size_t points);

// `kill_was_counted`: a process that outlived it saw its cgroup count a kill.
RankMemory MeasureMemory(const Usage& usage, const Liveness& liveness, bool kill_was_counted,
                         size_t points, const Steps& steps = {});

}  // namespace libprof
