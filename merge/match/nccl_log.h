#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "merge/base/file.h"
#include "merge/match/nccl_operation.h"
#include "merge/read/run.h"

namespace libprof {

// The NCCL operations of a run. They are found a rank at a time and matched across the ranks, so
// in between they wait in a scratch file, with a block for each rank in memory.
class NcclLog {
 public:
  explicit NcclLog(size_t ranks) : ranks_(ranks) {}

  // `rank` is an index into Run::ranks.
  void Add(uint32_t rank, const NcclOperation& operation);

  // The rank's operations in the order that they were added, from block 0. Empty past the last.
  std::vector<NcclOperation> Block(uint32_t rank, size_t index) const;

 private:
  static constexpr size_t kBlockOperations = 128;
  static constexpr size_t kBlockBytes = kBlockOperations * sizeof(NcclOperation);

  struct Rank {
    std::vector<uint32_t> blocks;  // Their places in the file.
    std::vector<NcclOperation> last;
  };

  std::vector<Rank> ranks_;
  std::unique_ptr<File> file_;
  uint32_t blocks_ = 0;
};

// By a pass of its own over the ranks that used NCCL.
std::unique_ptr<NcclLog> ReadNcclLog(const Run& run,
                                     const std::function<void(double)>& on_progress);

}  // namespace libprof
