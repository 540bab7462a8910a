#pragma once

#include "merge/analyse/efficiency.h"

namespace libprof {

struct AnalysisOptions {
  // The NVTX range that marks a step. Empty: they are found from the calls.
  std::string step_range;
  bool chart = false;
};

// Makes an Analysis. Its first pass is shown to it, and it takes the second itself.
class Analyser {
 public:
  Analyser(const Run& run, ReadContext& context, SourceNames& names);

  void OnEvent(uint32_t rank, const RunEvent& event);
  // For calls of which only the total is known.
  void AddCalls(uint32_t rank, uint32_t site, uint64_t count, int64_t ns);
  DependencyFinder& dependencies() { return dependencies_; }

  Analysis Finish(const std::vector<std::optional<WorkingTime>>& working,
                  const AnalysisOptions& options);

 private:
  Profile::Row& Count(uint32_t rank, uint32_t site, uint64_t count, int64_t ns);
  void StartChart();

  const Run& run_;
  ReadContext& context_;
  SourceNames& names_;
  Analysis analysis_;
  DependencyFinder dependencies_;
  Profile profile_;
  TrafficCounter traffic_;
  std::vector<int64_t> site_ns_;
};

}  // namespace libprof
