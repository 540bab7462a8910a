#include "merge/match/nccl_log.h"

#include <cstring>

#include "merge/match/launches.h"

namespace libprof {

void NcclLog::Add(uint32_t rank, const NcclOperation& operation) {
  Rank& own = ranks_[rank];
  own.last.push_back(operation);
  if (own.last.size() < kBlockOperations) return;
  if (!file_) file_ = File::CreateScratch();
  file_->Write(blocks_ * kBlockBytes,
               {reinterpret_cast<const char*>(own.last.data()), kBlockBytes});
  own.blocks.push_back(blocks_++);
  own.last.clear();
}

std::vector<NcclOperation> NcclLog::Block(uint32_t rank, size_t index) const {
  const Rank& own = ranks_[rank];
  if (index > own.blocks.size()) return {};
  if (index == own.blocks.size()) return own.last;
  std::string bytes;
  file_->Read(own.blocks[index] * kBlockBytes, kBlockBytes, bytes);
  std::vector<NcclOperation> block(kBlockOperations);
  std::memcpy(block.data(), bytes.data(), bytes.size());
  return block;
}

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
