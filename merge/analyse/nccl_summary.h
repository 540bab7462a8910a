#pragma once

#include "merge/analyse/tally.h"
#include "merge/match/nccl_matcher.h"

namespace libprof {

struct NcclSummary {
  // Of one function on one number of ranks, with sizes within a power of two. Sizes and bandwidths
  // are defined as in nccl-tests.
  struct Row {
    std::string_view name;
    uint32_t members = 0;  // 0 if it is not known.
    uint64_t min_bytes = ~uint64_t{0};
    uint64_t max_bytes = 0;
    Tally all;    // With no time.
    Tally timed;  // Those with a kernel. The time is from when the last member had arrived.
    std::optional<double> algorithm_bytes_per_s;
    std::optional<double> bus_bytes_per_s;
  };
  struct Latecomer {
    uint32_t rank = 0;
    uint64_t count = 0;
    std::optional<int64_t> waited_ns;  // By the others' kernels, where there are any.
  };

  uint64_t matched = 0;               // Collectives and messages of which no part is missing.
  uint64_t unmatched = 0;             // The rest.
  uint64_t without_kernel = 0;        // Of the ranks' parts in both.
  std::vector<Row> rows;              // Longest first.
  std::vector<Latecomer> latecomers;  // Likewise.
};

// Nothing if the log is empty. `also` sees every match on the way.
std::optional<NcclSummary> SummariseNccl(const Run& run, const NcclLog& log,
                                         const std::function<void(const NcclMatch&)>& also);

}  // namespace libprof
