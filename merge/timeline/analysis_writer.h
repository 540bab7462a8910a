#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/summary.h"
#include "merge/model/selection.h"
#include "merge/timeline/sink.h"

namespace libprof {

struct NumberedStep : StepSpan {
  uint64_t number = 0;
};

// The first `most` in the selection. If there are more, it says so.
std::vector<NumberedStep> StepsToShow(const Sequences& sequences, const Selection& selection,
                                      uint64_t most, std::string_view viewer,
                                      std::vector<std::string>& warnings);

// Decides how waiting, steps and the critical path look.
class AnalysisWriter {
 public:
  // One track's waits, for a writer that goes through its slices in order.
  class Waits {
   public:
    explicit Waits(const ScratchList<Wait>& waits) : reader_(waits.Forwards()) {}

    // The one that lies within those times, if there is one of that sort that is long enough to
    // see.
    std::optional<Wait> Within(int64_t begin_ns, int64_t end_ns, bool between_ranks);

   private:
    ScratchList<Wait>::Reader reader_;
  };

  AnalysisWriter(const Run& run, const Dependencies& found, const std::vector<NumberedStep>& steps)
      : run_(run), found_(found), steps_(steps) {}

  const Tracks& tracks() const { return run_.tracks; }
  Waits WaitsOf(uint32_t track) const { return Waits(found_.by_track[track].waits); }
  // Inside its call, on a row of `host`.
  void WriteWait(const Wait& wait, TimelinePlane& host, TimelineRow& row);
  uint32_t CauseOf(const Wait& wait) const;

  // Ties a slice that begins then to its step, if it is in one.
  void AddStep(int64_t begin_ns, TimelinePlane& plane, std::vector<Argument>& arguments);

  // These add a row each, if they have anything to show.
  void WriteSteps(TimelinePlane& plane, RowKind kind) const;
  void WriteCriticalPath(const Sequences& sequences, const Selection& selection,
                         TimelinePlane& host, int64_t fold_ns) const;

 private:
  const Run& run_;
  const Dependencies& found_;
  const std::vector<NumberedStep>& steps_;
  size_t last_step_ = 0;                                      // That a slice was in.
  std::map<WaitKind, std::pair<NameId, NameId>> wait_names_;  // A type, and its argument's name.
  const TimelinePlane* knows_steps_ = nullptr;
};

}  // namespace libprof
