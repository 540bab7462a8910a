#pragma once

#include "merge/analyse/steps/cutter.h"
#include "merge/analyse/summary.h"

namespace libprof {

// Chooses how steps are found, and collects them from the tracks' cutters.
class StepFinder {
 public:
  // `range` is the Catalog's text for the NVTX range that marks a step. With none, they are those
  // of a range that is called so, or are found from the calls, or from any range that repeats.
  StepFinder(const Job& job, const Dependencies& found, std::optional<uint32_t> range);

  // Null for a track that has no steps of its own. Any thread may call.
  std::unique_ptr<TrackObserver> CutterOf(uint32_t track);

  uint32_t rank() const { return track_ ? found_.tracks[*track_].rank : 0; }
  // The leader gets them, and their spans in `sequences`. Its `traced_ns` is the time of rank(),
  // less its gaps.
  Steps Finish(int64_t traced_ns, Sequences& sequences);

 private:
  struct alignas(64) OfRank {
    Spread compute;
    IterationTimes iterations;
  };

  void ChooseRange();
  void ChooseLoop();
  bool IsInScope(uint32_t rank, const StepSpan& step) const;
  const std::vector<uint32_t>& SymbolsOf(uint32_t track) const;

  const Job& job_;
  const Dependencies& found_;
  std::optional<uint32_t> range_;
  std::optional<uint32_t> track_;       // Whose steps stand for the run's.
  std::optional<StepPattern> pattern_;  // With the Catalog's ids for symbols.
  std::vector<OfRank> ranks_;
  ScratchList<StepSpan> spans_;
  bool has_dropped_first_ = false;
};

}  // namespace libprof
