#pragma once

#include "merge/analyse/analysis.h"
#include "merge/write/folded_block.h"
#include "merge/write/selection.h"
#include "merge/write/xspace_writer.h"

namespace libprof {

// Decides how waiting, steps and the critical path look in XProf.
class AnalysisPainter {
 public:
  // One lane's waits, for a painter that goes through its events in order.
  class Waits {
   public:
    Waits(const WaitLog& log, uint32_t lane) : reader_(log, lane) {}
    // The one that lies within those times, if there is one of that sort.
    std::optional<WaitState> Within(int64_t begin_ns, int64_t end_ns, bool between_ranks);

   private:
    WaitLog::Reader reader_;
  };

  // By lane: the waits that are long enough to show.
  static WaitLog WaitsToShow(const Analysis& analysis);

  // `max_steps` must be 0 beside other profiles, which number their own.
  AnalysisPainter(const Run& run, const Analysis& analysis, const WaitLog& waits,
                  const Selection& selection, uint64_t max_steps,
                  std::vector<std::string>& warnings);

  const Lanes& lanes() const { return analysis_.found->lanes; }
  Waits WaitsOf(uint32_t lane) const { return {waits_, lane}; }

  // Inside its call, on a line of `host`.
  void PaintWait(const WaitState& wait, XPlaneWriter& host, XLineWriter& line);
  uint32_t CauseOf(const WaitState& wait) const;

  // Ties an event that begins then to its step. False if it is in none.
  bool AddStep(int64_t begin_ns, XPlaneWriter& plane, std::vector<XStat>& stats);

  // These add a row each, if they have anything to show.
  void PaintSteps(XSpaceWriter& space, XPlaneWriter& plane, bool of_device);
  void PaintCriticalPath(XSpaceWriter& space, XPlaneWriter& host, int64_t fold_ns);

 private:
  struct NumberedStep : StepSpan {
    uint64_t number = 0;
  };

  const Run& run_;
  const Analysis& analysis_;
  const Selection& selection_;
  const WaitLog& waits_;
  std::vector<NumberedStep> steps_;  // That are shown.
  std::map<WaitKind, XId> wait_types_;
  std::pair<XPlaneWriter*, XId> group_{nullptr, 0};  // The stat's name in the last plane.
};

}  // namespace libprof
