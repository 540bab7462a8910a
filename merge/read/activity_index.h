#pragma once

#include <map>

#include "merge/model/run.h"
#include "merge/read/messages.h"

namespace libprof {

// Collects one process's Activities frames, and counts what is missing.
class ActivityIndexer {
 public:
  // A frame that has been seen before is ignored.
  void Add(const pb::Activities& frame, FileRange place);
  void AddEnding(const pb::Ending& ending);
  // The process had written at least so many records.
  void NoteMade(uint64_t records) { made_ = std::max(made_, records); }
  // Whether its source has a frame after it.
  bool HasLater(const pb::Activities& frame) const;
  bool empty() const { return sources_.empty(); }

  // The trace's clock points must be in order.
  void Finish(RankTrace& trace);

 private:
  struct Frame {
    ActivitiesEntry place;
    bool monotonic = false;
    uint64_t earliest = 0;
    uint64_t latest = 0;
    bool of_samples = false;
  };
  struct Source {
    std::map<uint64_t, Frame> frames;  // By sequence.
    uint64_t made = 0;
  };

  std::map<uint32_t, Source> sources_;
  ActivityTrace activities_;
  std::pair<uint32_t, uint64_t> status_from_;  // The source and sequence of activities_.gpu.
  uint64_t made_ = 0;
  uint64_t unrecorded_ = 0;
};

}  // namespace libprof
