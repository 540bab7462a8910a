// How a metric goes with the number of workers or the problem's size, and where efficiency is lost.
#pragma once

#include "merge/history/metric.h"

namespace libprof {

struct ScalingStudy {
  std::string against = "ranks";  // Or nodes, gpus or size.
  bool weak = false;
  Metric metric;
  std::string size_tag = "size";
  std::vector<std::string> series;  // Keys. None: those by which runs at one point differ.
  bool all_decompositions = false;

  bool IsOfSize() const { return against == "size"; }
};

struct Curve {
  // Parts of the point's time. They add up to 1 less its efficiency.
  struct Losses {
    double imbalance = 0;
    double communication = 0;
    double computation = 0;
    // The part of `communication` that an ideal network would save. The rest is serialisation.
    std::optional<double> transfer;

    double Serialisation() const { return communication - transfer.value_or(0); }
  };
  struct Point {
    double x = 0;
    std::string size;
    std::string decomposition;
    bool is_fastest = true;  // Of the decompositions at this x.
    Group runs;
    Estimate value;
    std::optional<double> error;  // The deviation of its repeats, or else of one run's times.
    double ideal = 0;
    double ideal_speedup = 1;
    std::optional<Losses> lost;
    std::string why_unknown;  // If a run says why the losses or their transfer are not known.

    double Efficiency() const { return ideal / value.mean; }
    double Speedup() const { return Efficiency() * ideal_speedup; }
  };
  struct Growth {
    SitePair site;        // At the first point and the last.
    double excess_s = 0;  // Beyond the ideal.
  };

  std::string panel;
  std::string label;
  std::vector<Point> points;  // By x, and then the fastest first. The first is the reference.
  std::vector<Growth> growing;
};

// From the tag, or else from the tags x, y and z. Empty if it has none.
std::string SizeOf(const Record& record, const std::string& size_tag);
// From the tag decomposition, or else from px and py. Likewise.
std::string DecompositionOf(const Record& record);
// The tags that those two read.
std::vector<std::string> ShapeTags(const std::string& size_tag);

// By panel. Every run must have the metric. Throws an Error if none can be placed.
std::vector<Curve> FindCurves(const ScalingStudy& study, const std::vector<Record>& records,
                              std::vector<std::string>& warnings);

}  // namespace libprof
