#pragma once

#include "merge/base/scratch_list.h"
#include "merge/exec/sharding.h"
#include "merge/match/nccl_operation.h"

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

  // The one that came last, of those with a kernel if there are any.
  const NcclPart& Last() const {
    return *std::ranges::max_element(parts, {}, [](const NcclPart& part) {
      return std::pair(part.operation.has_kernel, part.begin_ns);
    });
  }
};

// The NCCL operations of a run, by rank. Each process has those of its own shards.
using NcclLog = std::vector<ScratchList<NcclOperation>>;

// By a pass of its own over the ranks that used NCCL.
NcclLog ReadNcclLog(const Job& job);

// Shows every operation of the log once, to some one shard. The ranks advance together in time, so
// memory follows the operations in flight. `between_rounds` runs outside the tasks, and last.
void MatchNccl(const Job& job, const NcclLog& log,
               const std::function<void(uint32_t shard, const NcclMatch&)>& observe,
               const std::function<void()>& between_rounds);

}  // namespace libprof
