#pragma once

#include "merge/analyse/activity_summary.h"
#include "merge/match/nccl_matcher.h"

namespace libprof {

// Adds up NCCL's operations.
struct NcclTotals {
  void Add(const Run& run, const NcclMatch& match);
  void Merge(const NcclTotals& other);
  // Nothing if there were none.
  std::optional<NcclSummary> Finish();

  NcclSummary summary;  // With no lists yet.
  // By function, members and the size's bits.
  std::map<std::tuple<NcclFunction, uint32_t, uint64_t>, NcclSummary::Row> rows;
  std::map<uint32_t, NcclSummary::Latecomer> latecomers;  // By the run's rank.
};
LIBPROF_PACK(NcclTotals, summary, rows, latecomers)

}  // namespace libprof
