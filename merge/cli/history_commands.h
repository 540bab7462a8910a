// The commands over many runs. Each returns its exit status, or throws an Error.
#pragma once

#include "merge/history/prune.h"
#include "merge/history/scaling.h"
#include "merge/history/store.h"
#include "merge/history/views/views.h"

namespace libprof {

struct RunsOptions {
  std::vector<std::string> places;
  std::vector<std::string> where;
  std::vector<std::string> runs;
  bool json = false;
  bool tags = false;
  bool timings = false;
  Relabelling relabelling;
  std::string baseline;
  std::string calibrax;
  bool prune = false;
  PruneOptions pruning;
};
int RunsCommand(const RunsOptions& options);

struct CompareOptions {
  std::vector<std::string> runs;
  std::vector<std::string> places;
  std::vector<std::string> where;
  Metric metric;
  std::optional<double> threshold;
  bool trend = false;
  bool json = false;
  bool markdown = false;
  std::string html;
};
int CompareCommand(const CompareOptions& options);

struct ScalingOptions {
  std::vector<std::string> places;
  std::vector<std::string> where;
  ScalingStudy study;  // Its metric may also be speedup or efficiency.
  bool json = false;
  PlotOptions drawing;
  std::string plot;
  std::string html;
  std::string csv;  // - for standard output.
  std::string jhp_csv;
};
int ScalingCommand(const ScalingOptions& options);

}  // namespace libprof
