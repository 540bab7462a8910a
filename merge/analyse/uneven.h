#pragma once

#include "merge/analyse/analysis.h"

namespace libprof {

// Which ranks have clearly more of some time than the median one, if any do. It has no name yet.
inline std::optional<UnevenRange> FindUneven(const std::map<uint32_t, int64_t>& by_rank) {
  std::vector<int64_t> times_ns;
  times_ns.reserve(by_rank.size());
  for (const auto& [rank, ns] : by_rank) times_ns.push_back(ns);
  UnevenRange range{.usual_ns = Median(times_ns)};
  const int64_t most_ns = std::ranges::max(times_ns) - range.usual_ns;
  if (most_ns <= range.usual_ns / 5) return std::nullopt;
  Spread extra;
  for (const auto& [rank, ns] : by_rank) {
    if (ns - range.usual_ns <= most_ns / 2) continue;
    range.ranks.push_back(rank);
    extra.Add(ns - range.usual_ns);
  }
  range.extra_ns = extra.Mean();
  return range;
}

}  // namespace libprof
