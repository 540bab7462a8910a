// How groups of runs differ from the first, and why.
#pragma once

#include "merge/history/metric.h"

namespace libprof {

struct MetricChange {
  Estimate before;
  Estimate after;
  double noise = 0;              // A difference of this size may be chance.
  bool noise_is_guessed = true;  // Neither side has repeats.

  // `least_noise` is what else is known of it.
  static MetricChange Between(const Estimate& before, const Estimate& after,
                              double least_noise = 0);

  double Difference() const { return after.mean - before.mean; }
  std::optional<double> Relative() const {
    return before.mean > 0 ? std::optional(Difference() / before.mean) : std::nullopt;
  }
  bool IsWithinNoise() const;
  bool IsRegression(double threshold) const {
    return !IsWithinNoise() && Difference() > threshold * before.mean;
  }
};

struct ComparedGroup {
  struct Part {
    TimePart part;
    MetricChange change;
  };
  struct Region {
    std::string name;
    MetricChange change;    // Of its time, as the metric has it.
    double critical_s = 0;  // The change of its own time on the critical path.
  };

  std::string label;
  Group runs;
  size_t place = 0;  // From 1, for the best.

  // Against the first. Lists of regions and sites have the largest change first.
  MetricChange change;
  std::vector<Part> parts;  // With kInMpi in place of waiting and transfer, if they are not known.
  std::optional<MetricChange> in_mpi;
  std::optional<MetricChange> peak_resident;
  std::optional<MetricChange> peak_device;
  std::vector<Region> regions;
  std::vector<SitePair> sites;
  std::string path_unavailable;  // If not empty, why the critical path's times are not known.

  // Indices of what explains most of a change in time that is beyond the noise.
  std::optional<size_t> main_part;
  std::optional<size_t> main_region;
  std::optional<size_t> main_site;
};

// Fills in all but the labels and the runs. Throws an Error if a run lacks the metric.
void Compare(const Metric& metric, std::vector<ComparedGroup>& compared_groups);

// A metric over commits, for runs that are otherwise alike.
struct Trend {
  struct Point {
    Group runs;
    Estimate value;
    std::optional<MetricChange> change;  // From the point before.
  };

  std::string label;
  std::vector<Point> points;  // In the order of their first runs.
};

// Every run must have the metric.
std::vector<Trend> FindTrends(const Metric& metric, const std::vector<Record>& records);

}  // namespace libprof
