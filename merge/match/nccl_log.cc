#include "merge/match/nccl_log.h"

#include "merge/match/launches.h"

namespace libprof {

std::unique_ptr<NcclLog> ReadNcclLog(const Run& run,
                                     const std::function<void(double)>& on_progress) {
  auto log = std::make_unique<NcclLog>(run.ranks.size());
  ReadContext context(run.ActivityBytes(), on_progress);
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    if (run.ranks[rank].activities.memberships.empty()) continue;
    LaunchJoiner joiner(run.ranks[rank], context,
                        [&](const NcclOperation& operation) { log->Add(rank, operation); });
    while (joiner.Next()) {
    }
  }
  return log;
}

}  // namespace libprof
