#pragma once

#include <vector>

#include "merge/base/file.h"
#include "merge/match/message.h"
#include "merge/read/run.h"

namespace libprof {

struct Flow {
  uint64_t id = 0;        // 0: no arrow.
  int64_t flight_ns = 0;  // From the begin of the send's call to the end of the receive's.
};

// The arrow of every step that has one. Matching finds them across the ranks, and the timeline
// needs them a thread at a time, so they wait in a sparse scratch file with a page per thread in
// memory.
class FlowTable {
 public:
  FlowTable(const Run& run, std::filesystem::path scratch_folder);

  // Of the arrow that leaves there. It is even.
  uint64_t IdOf(const StepPlace& place) const {
    return 2 * (threads_[place.rank][place.thread].first_page * kPageSteps + place.step + 1);
  }

  void Set(const StepPlace& place, const Flow& flow);
  Flow Get(const StepPlace& place);

 private:
  static constexpr size_t kPageSteps = 512;

  struct Page {
    uint64_t index = 0;
    bool dirty = false;
    std::vector<Flow> flows;  // Empty until first used.
  };
  struct Thread {
    uint64_t first_page = 0;
    Page page;
  };

  Flow& Slot(const StepPlace& place);

  std::filesystem::path scratch_folder_;
  std::unique_ptr<File> file_;  // Made when a page must go there.
  std::vector<std::vector<Thread>> threads_;
  std::string bytes_;
};

}  // namespace libprof
