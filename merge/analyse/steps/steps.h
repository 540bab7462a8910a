#pragma once

#include "merge/analyse/laps.h"
#include "merge/analyse/steps/cutter.h"

namespace libprof {

// A program's steps, as one rank saw them. They count from 1.
struct Steps {
  struct Outlier {
    uint64_t step = 0;
    int64_t time_ns = 0;
  };

  std::string unavailable;  // If not empty, why there are none.
  std::string range;        // Empty if they were found from the calls.
  uint32_t rank = 0;        // An index into Run::ranks.
  Spread times;
  int64_t first_ns = 0;
  int64_t median_ns = 0;
  uint64_t warm_up = 0;          // How many at the start are slow,
  int64_t warm_up_extra_ns = 0;  // and how much longer they took than as many of the median.
  uint64_t outlier_count = 0;    // The same for the later ones.
  int64_t outlier_extra_ns = 0;
  std::vector<Outlier> outliers;  // The longest few, longest first.
  std::vector<Spread> series;     // In order: one step each, or as many as keep the list short.
  std::map<uint32_t, Spread> compute;  // By rank: its time outside MPI in each of its own steps.
  std::map<uint32_t, Laps> laps;       // Likewise: their whole times.
  ScratchLog<StepSpan> log{1};
};

// Chooses how steps are found, and collects them from the lanes' cutters.
class StepFinder {
 public:
  // Throws an Error if `range` is not empty, and no range has that name.
  StepFinder(const Run& run, const Dependencies& found, ReadContext& context,
             const std::string& range);

  // Null for a lane that has no steps of its own.
  std::unique_ptr<StepCutter> CutterOf(uint32_t lane);
  uint32_t rank() const { return steps_.rank; }
  // `traced_ns` is that rank's time, less its gaps.
  Steps Finish(int64_t traced_ns);

 private:
  void ChooseRange(const Catalog& catalog);
  void ChooseLoop(const Run& run, ReadContext& context);
  void Describe();

  const Dependencies& found_;
  Steps steps_;
  std::optional<uint32_t> lane_;  // Whose steps stand for the run's.
  uint32_t range_ = 0;
  bool voided_ = false;
  std::optional<StepPattern> pattern_;
};

}  // namespace libprof
