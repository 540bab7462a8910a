#pragma once

#include <vector>

#include "merge/base/file.h"
#include "merge/match/message.h"
#include "merge/read/run.h"

namespace libprof {

// The arrow of every step that has one. Matching finds them across the ranks, and the timeline
// needs them a thread at a time, so they wait in a sparse scratch file with a page per thread in
// memory.
class FlowTable {
 public:
  FlowTable(const Run& run, const std::filesystem::path& scratch_folder);

  void Set(const StepPlace& place, uint64_t flow);
  uint64_t Get(const StepPlace& place);  // 0 for none.

 private:
  static constexpr size_t kPageSteps = 1024;

  struct Page {
    uint64_t index = 0;
    bool dirty = false;
    std::vector<uint64_t> flows;  // Empty until first used.
  };
  struct Thread {
    uint64_t first_page = 0;
    Page page;
  };

  uint64_t& Slot(const StepPlace& place);

  File file_;
  std::vector<std::vector<Thread>> threads_;
  std::string bytes_;
};

}  // namespace libprof
