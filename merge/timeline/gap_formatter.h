// How the timeline shows a time whose events are not in the trace.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/model/run.h"

namespace libprof {

inline constexpr std::string_view kGapName = "gap in the trace";

inline std::string WhyGap(const RankTrace& rank) {
  std::vector<std::string_view> reasons;
  if (rank.dropped) reasons.emplace_back("only its totals were kept");
  if (rank.paused_calls != 0) reasons.emplace_back("tracing was paused");
  if (rank.lost_calls != 0 || reasons.empty())
    reasons.emplace_back("it could not be written or read");
  return fmt::format("{}", fmt::join(reasons, ", or "));
}

}  // namespace libprof
