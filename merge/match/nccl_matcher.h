#pragma once

#include "merge/match/nccl_log.h"

namespace libprof {

struct NcclPart {
  uint32_t rank = 0;  // An index into Run::ranks.
  NcclOperation operation;
  int64_t begin_ns = 0;  // Of its kernel or, with none, both are when it was called.
  int64_t end_ns = 0;
};

// One collective, or one message.
struct NcclMatch {
  std::vector<NcclPart> parts;  // At least one.
  bool whole = false;           // No member's part is missing.
};

// Shows `observe` every operation of the log once. The ranks advance together in time, so memory
// follows the operations in flight.
void MatchNccl(const Run& run, const NcclLog& log,
               const std::function<void(const NcclMatch&)>& observe);

}  // namespace libprof
