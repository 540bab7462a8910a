// Frees room in log directories: chooses runs by age and size, and leaves them only their
// summaries.
#pragma once

#include "merge/api/session.h"
#include "merge/history/record.h"

namespace libprof {

struct PruneOptions {
  std::optional<int64_t> older_than_ns;  // Since the run's end.
  std::optional<uint64_t> max_bytes;     // Of all the runs together.
  bool dry_run = true;
};

struct PruneResult {
  struct Entry {
    std::string id;
    std::string name;
    std::filesystem::path folder;
    uint64_t bytes = 0;  // What was freed or, of a kept run, all that it takes.
    std::string reason;  // Why it was kept.
  };

  std::vector<Entry> pruned;
  std::vector<Entry> kept;  // Only those that would otherwise have been pruned.
  size_t runs = 0;
  uint64_t freed_bytes = 0;
  uint64_t left_bytes = 0;
  bool failed = false;  // A file could not be removed.
};

// `records` are oldest first. A dry run removes nothing, and gives the same result. It does make
// the summaries, since only that shows whether a run can be pruned.
PruneResult Prune(std::vector<Record> records, const PruneOptions& options,
                  const ReadOptions& reading, std::vector<std::string>& warnings);

}  // namespace libprof
