#pragma once

#include "merge/analyse/memory/gpus.h"
#include "merge/read/foreign_profile.h"
#include "merge/write/analysis_painter.h"
#include "merge/write/flow_table.h"

namespace libprof {

// What any number of a run's timelines are painted from.
struct TimelineSource {
  const Run& run;
  const std::vector<ForeignProfile>& profiles;
  const Selection& selection;
  const Analysis& analysis;
  ReadContext& context;
  SourceNames& names;
  FlowTable& flows;
  WaitLog waits;  // From AnalysisPainter::WaitsToShow.
  std::vector<GpuUse> gpus;
  int64_t end_ns = 0;
};

// Paints those ranks, which are ascending indices into Run::ranks, and returns how many GPUs they
// have. Throws TimelineTooLarge as `space` does.
uint64_t PaintTimeline(const TimelineSource& source, const std::vector<uint32_t>& ranks,
                       Detail& detail, XSpaceWriter& space, std::vector<std::string>& warnings);

}  // namespace libprof
